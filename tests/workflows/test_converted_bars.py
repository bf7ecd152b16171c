"""Bars that a stage has converted are not read with the spec's `reading` again."""

from unittest.mock import Mock

import pytest
from support import QUICK_SPEC, simulate_bars

from tidecast.data.bars import Bars
from tidecast.promotion.resolution import resolve_version
from tidecast.spec import Spec
from tidecast.storage.ledger.decisions import GATE_ACTOR, Decision
from tidecast.workflows import pipeline, stages, tuning
from tidecast.workflows.retryable_tasks import run_search

READING = {"label": "close", "symbol": "ETH", "timezone": "Asia/Tokyo"}


class StopWorkflowError(Exception):
    """Ends a workflow before it fits anything."""


@pytest.mark.usefixtures("trained_model")
def test_fallback_baseline_gets_the_bars_and_calendar_of_the_refused_version(workspace, monkeypatch):
    version = resolve_version(workspace, "m")
    manifest = workspace.registry.fetch_manifest(version)
    manifest = manifest.model_copy(update={"spec": manifest.spec.with_overrides(reading=READING)})
    refusal = Decision("m", "refuse", version.number, version.run_id, None, GATE_ACTOR, "Refused.")
    ingested_bars = []

    def capture_bars(_workspace, _spec, ingested_directory, _output_directory):
        ingested_bars.append(Bars.read(ingested_directory / stages.BARS_FILE))
        raise StopWorkflowError

    monkeypatch.setattr(type(workspace.registry), "fetch_manifest", Mock(return_value=manifest))
    monkeypatch.setattr(pipeline, "_ensure_decision", Mock(return_value=refusal))
    monkeypatch.setattr(pipeline, "_publish_report", Mock())
    monkeypatch.setattr(stages, "validate_bars", capture_bars)
    with pytest.raises(StopWorkflowError):
        pipeline.run_gate(workspace, version)
    [bars] = ingested_bars
    assert (bars.compute_digest(), bars.calendar) == (manifest.data.hash, manifest.calendar)


def test_tuning_task_gets_the_ingested_bars(workspace, monkeypatch, tmp_path):
    spec = Spec.parse(QUICK_SPEC | {"name": "m", "reading": READING})
    stages.ingest_bars(workspace, spec, tmp_path, simulate_bars(300).assign(symbol="ETH"))
    build_scorer = Mock(side_effect=StopWorkflowError)
    monkeypatch.setattr(tuning.TrialScorer, "build", build_scorer)
    with pytest.raises(StopWorkflowError):
        run_search(workspace, spec, tmp_path, sampler="tpe", metric="rmse", space_yaml="", trial_limit=1)
    _, _, bars, *_ = build_scorer.call_args.args
    assert bars.compute_digest() == stages.read_data_summary(tmp_path).hash
