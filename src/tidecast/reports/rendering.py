"""Rendering of this package's Jinja templates."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from tidecast.core.atomic import replace_atomically


def render_template(template_name: str, output_path: Path, **context: object) -> None:
    """Write the rendered template to `output_path`, atomically. All values in `context` are HTML-escaped."""
    environment = Environment(loader=PackageLoader("tidecast.reports", "."), autoescape=True, undefined=StrictUndefined)
    html = environment.get_template(template_name).render(context)
    with replace_atomically(output_path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
