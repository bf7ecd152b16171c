"""The commands that the manual shows, and the package as a user installs it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGES = [Path("README.md"), Path("CONTRIBUTING.md"), Path("CHANGELOG.md"), *sorted(Path("docs").glob("*.md"))]
OFFLINE_PAGES = ["evaluation", "monitoring", "registry", "spec"]  # Their code blocks need no file and no network.
SEARCH_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_every_link_resolves_and_every_command_parses(page, run_cli):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)]+)\)", text):
        relative_path, _, anchor = link.partition("#")
        target_path = page.parent / relative_path if relative_path else page
        assert target_path.exists(), link
        if anchor:
            assert anchor in list_anchors(target_path), link
    for arguments in re.findall(r"^(?:tidecast|\./run) (?!test)([^#&\n]*)", text, re.M):
        assert run_cli(*arguments.split(), "--help")[0] == 0, arguments


@pytest.mark.slow
@pytest.mark.parametrize("page_name", OFFLINE_PAGES)
def test_examples_run_as_written(page_name, registry_home, tmp_path):
    code_blocks = re.findall("```(sh|python)\n(.*?)```", Path(f"docs/{page_name}.md").read_text(), re.S)
    assert code_blocks
    for language, code in code_blocks:
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": SEARCH_PATH}, check=True)


@pytest.mark.slow
def test_built_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    """The wheel is installed without dependencies, and uses this environment's."""
    uv = [sys.executable, "-m", "uv"]
    site_directory = tmp_path / "site"
    subprocess.run([*uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path], check=True)
    [wheel_path] = tmp_path.glob("*.whl")
    subprocess.run([*uv, "pip", "install", "--quiet", "--no-deps", "--target", site_directory, wheel_path], check=True)

    script = "import tidecast.cli as cli, sys; assert '/site/' in cli.__file__; sys.argv[1:] = ['demo']; cli.main()"
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)

    # January's refit is close to the rollback threshold. On some processors it is rolled back, which suspends the
    # autumn's promotion, so either outcome is accepted for the autumn.
    assert re.search(r"2008-(09|10)-\S+  drift alarm.*\n.*retrained, (promoted|not promoted. .*passed)", output)
    assert "retrained, promoted" in output
    assert Path(re.search("Report: (.*)", output)[1]).exists()
