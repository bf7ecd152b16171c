import pytest
from support import QUICK_SPEC

from tidecast.workflows import stages
from tidecast.workflows.planning import plan_spec
from tidecast.workflows.retryable_tasks import promote_version_once, register_bundle_once


@pytest.mark.usefixtures("registry_home")
def test_repeated_register_and_promote_tasks_give_one_version_and_one_decision(workspace, tmp_path):
    spec = plan_spec(workspace, "sim:bars=1500,signal=0.3", "m", spec=None, preset=None, overrides=QUICK_SPEC)
    stages.ingest_bars(workspace, spec, tmp_path / "ingest")
    stages.validate_bars(workspace, spec, tmp_path / "ingest", tmp_path / "validate")
    stages.build_features(workspace, spec, tmp_path / "validate", tmp_path / "features")
    for member_name in spec.learners:
        stages.train_member(workspace, tmp_path / "features", member_name, tmp_path / "train" / member_name)
    member_directories = list((tmp_path / "train").iterdir())
    stages.evaluate_members(workspace, tmp_path / "features", member_directories, tmp_path / "evaluate")

    for run_directory in (tmp_path / "first", tmp_path / "retry"):
        report_path = run_directory / "report"
        register_bundle_once(workspace, tmp_path / "evaluate", run_directory)
        result = promote_version_once(workspace, run_directory, report_path, attempt_id=0)
        assert (result.version, result.promoted) == (1, True)
        assert "<h1>" in report_path.read_text()
    assert len(workspace.registry.list_versions("m")) == 1
    assert workspace.ledger.decisions.count_by_model() == {"m": 1}
