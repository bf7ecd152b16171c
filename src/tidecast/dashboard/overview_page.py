"""The Overview page: the health and verdicts of every model, and the health of the services."""

from collections.abc import Mapping

import streamlit as st

from tidecast.bundle.kinds import find_batch_kind
from tidecast.core.text import format_count
from tidecast.dashboard.model_page import MODEL_KEY, show_empty_notice
from tidecast.dashboard.model_status import show_model_status
from tidecast.dashboard.rule_summaries import describe_check, is_check_outdated, list_live_metrics
from tidecast.dashboard.text import escape_markdown, format_badge, format_time
from tidecast.dashboard.widgets import get_manifest, show_errors, show_verdicts
from tidecast.monitoring.health import ModelHealth, ServiceHealth, check_models, check_services
from tidecast.promotion.state import load_model_state
from tidecast.registry.version import Version
from tidecast.reports.summaries import format_headline
from tidecast.workspace import Workspace

MODELS_PER_PAGE = 10
LINK_LABELS = {"Report": "Training report", "Forecast": "Its forecasts", "Drift": "Its monitoring"}  # by page title


def show_page(workspace: Workspace, model_pages: Mapping[str, st.Page]) -> None:
    """Show a card for each model, starting with those that have problems, and then the services.

    `model_pages` holds the pages that the cards link to, by title.
    """
    st.header("Overview", anchor=False)
    summary = st.empty()
    models: list[ModelHealth] = []
    with st.container(), show_errors():
        models = sorted(check_models(workspace), key=lambda model: not model.problems)
        if not models:
            show_empty_notice(workspace)
            return
        for model in _select_page(models):
            with st.container(border=True), show_errors(model.problems):
                _show_model_card(workspace, model, model_pages)

    services = check_services(workspace)
    update_time = f"Updated at {format_time(workspace.clock())}. Times are in UTC."
    summary.markdown(f"**{summarize_health(models, services)}** :gray[{update_time}]")
    st.subheader("Services", anchor=False)
    for service in services:
        badge = format_badge("ok", "green") if service.ok else format_badge("problem", "red")
        st.markdown(f"{badge} **{service.name}**: {escape_markdown(service.detail)}")


def summarize_health(models: list[ModelHealth], services: list[ServiceHealth]) -> str:
    """Count the models that have a problem and, if there are any, the services."""
    unhealthy_count = sum(bool(model.problems) for model in models)
    summary = f"{format_count(len(models), 'model')}, {unhealthy_count} in need of attention."
    failed_count = sum(not service.ok for service in services)
    if failed_count:
        summary += f" {format_count(failed_count, 'service')} with a problem."
    return summary


def _select_page(models: list[ModelHealth]) -> list[ModelHealth]:
    if len(models) <= MODELS_PER_PAGE:
        return models
    start_index = st.selectbox(
        "Models",
        range(0, len(models), MODELS_PER_PAGE),
        format_func=lambda index: f"{index + 1} to {min(index + MODELS_PER_PAGE, len(models))}",
        key="first_model_index",
    )
    return models[start_index : start_index + MODELS_PER_PAGE]


def _show_model_card(workspace: Workspace, model: ModelHealth, model_pages: Mapping[str, st.Page]) -> None:
    model_state = load_model_state(workspace, model.name)
    champion = model_state.champion
    with st.container(horizontal=True, vertical_alignment="center"):
        heading = f"{model.name}, version {champion.number}" if champion else model.name
        st.subheader(escape_markdown(heading), anchor=False)
        for title, label in LINK_LABELS.items():
            if title == "Report" or (champion and not model.batch_only):
                st.page_link(model_pages[title], label=f":primary[{label}]", query_params={MODEL_KEY: model.name})
    show_model_status(model, model_state)
    if not champion:
        return
    if model.batch_only:
        _show_batch_verdict(workspace, champion)
        return
    manifest = get_manifest(workspace, champion)
    if model.follow:
        _show_live_metrics(workspace, model, champion)
    else:
        st.caption("It follows no series, so it has no live metrics.")
    st.markdown(f"**Out of fold:** {escape_markdown(format_headline(manifest))}")
    show_verdicts(manifest)


def _show_batch_verdict(workspace: Workspace, champion: Version) -> None:
    manifest = workspace.registry.fetch_description(champion)
    kind = find_batch_kind(manifest.spec)
    if kind:
        st.markdown(escape_markdown(f"For batch prediction only. {' '.join(kind.describe_verdict(manifest))}"))


def _show_live_metrics(workspace: Workspace, model: ModelHealth, champion: Version) -> None:
    results = workspace.ledger.rule_results.get_current(model.name, champion.number)
    data_age = f" The newest bar closed {model.data_age} ago." if model.data_age and not model.replay else ""
    if not results:
        st.caption(
            f"The monitor has no current check of version {champion.number}, so it has no live metrics.{data_age}"
        )
        return
    now_ns = None if model.replay else workspace.clock()
    metrics = list_live_metrics(results, is_outdated=now_ns is not None and is_check_outdated(results, now_ns))
    for column, metric in zip(st.columns(len(metrics), gap="xsmall"), metrics, strict=True):
        cell = column.container(gap=None)
        cell.metric(metric.label, metric.value, help=metric.help_text)
        cell.markdown("  \n".join(f":small[{caption}]" for caption in metric.captions))
    st.caption(describe_check(results, now_ns) + data_age)
