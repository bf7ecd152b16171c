"""The scheduled ingestion of a model that the Helm chart lists."""

from support import expect_error, simulate_bars

from tidecast.data.mirrors import get_series_name, update_mirrors
from tidecast.spec import Spec
from tidecast.workflows.chart_models import ingest_chart_source


def test_failed_exogenous_source_is_reported_after_the_other_series_are_updated(workspace, tmp_path):
    bars = simulate_bars(200)
    paths = {name: tmp_path / f"{name}.parquet" for name in ("followed", "failing", "healthy")}
    outside = [{"name": name, "source": str(paths[name]), "delay": "0s"} for name in ("failing", "healthy")]
    spec = Spec.parse({"name": "m", "source": str(paths["followed"]), "follow": "lake:m", "outside": outside})
    for path in paths.values():
        bars[:100].to_parquet(path)
    workspace.lake.append("m", bars[:100], "1h")
    update_mirrors(workspace, spec.outside, "1h", first_time_ns=bars["timestamp"][0].value)

    for path in paths.values():
        bars.to_parquet(path)
    paths["failing"].unlink()
    with expect_error("file_not_found") as exception_info:
        ingest_chart_source(workspace, spec)
    assert "'failing'" in str(exception_info.value)
    assert len(workspace.lake.read("m")) == 200
    assert len(workspace.lake.read(get_series_name(spec.outside[1], "1h"))) == 200
