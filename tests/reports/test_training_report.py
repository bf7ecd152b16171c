"""The content of the training report."""

import html
import re

import pytest
from support import simulate_bars, train_model

from tidecast.promotion.resolution import require_champion
from tidecast.reports.training_report import list_nonzero_explanations
from tidecast.workflows.result import get_report_path


def list_table_rows(page):
    return [re.findall(r"<td>(.*?)</td>", row) for row in re.findall(r"<tr>(.*?)</tr>", page, re.S)]


def test_each_figure_has_its_own_count(workspace, trained_model):
    champion = require_champion(workspace, "m")
    manifest = workspace.registry.fetch_manifest(champion)
    page = get_report_path(workspace, champion).read_text()
    rows = [row for row in list_table_rows(page) if row]

    direction_counts = [row[-1] for row in rows if row[0] == "Directional accuracy"]
    assert direction_counts == [f"{sum(map(sum, score.model.confusion)):,}" for score in manifest.scores]
    assert [row[-1] for row in rows if row[0] == "MAPE"] == [f"{score.outcomes:,}" for score in manifest.scores]
    fold_rows = [row for row in rows if row[0] in ("1", "2")]
    assert len(fold_rows) == len(manifest.borders) * len(manifest.scores)
    assert sum(int(row[3]) for row in fold_rows) == sum(score.outcomes for score in manifest.scores)
    assert page.count("Coverage over time") == len(manifest.scores)
    assert "Calendar: 24/7" in page


@pytest.mark.slow
def test_report_shows_flagged_bars_and_omits_empty_charts(registry_home):
    bars = simulate_bars(900)
    bars.loc[[400, 897], ["open", "high", "low", "close"]] *= 100
    result = train_model(bars, members=["random_walk"], ranges="garch", horizons=[1])
    page = html.unescape(result.report.read_text())

    summary, forecast_section, *_ = page.split("<h2>")
    assert result.manifest.data.notes
    assert all(note in summary for note in result.manifest.data.notes)
    assert '<p class="note">' in forecast_section
    assert "The equity curve" not in page
    assert "Price rose" not in page


def test_explanation_without_a_nonzero_value_has_no_chart():
    explanations = {"xgboost": {"gain": {"a": 0.0}, "splits": {}}, "ridge": {"weights": {"a": 0.0, "b": -1.0}}}
    assert list_nonzero_explanations(explanations) == [("ridge: weights", {"a": 0.0, "b": -1.0})]
