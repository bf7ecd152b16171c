"""The alert rules under promtool, and every query against a Prometheus that scrapes the real services."""

import json
import re
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest
import yaml
from servers import DISCARD_OUTPUT, TIDECAST, find_free_ports, is_listening, require_program, run_triton
from support import run_process, wait_until

pytestmark = pytest.mark.service
CHART_FILES = Path("k8s/tidecast/files").resolve()
ALERTS_PATH = CHART_FILES / "alerts.yaml"
ALERT_RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS_PATH.read_text())["groups"][0]["rules"]}
ROUTE_LABEL = 'route="GET /v1/models/{name}/forecast"'


class Samples(NamedTuple):
    """The values of a series in promtool's notation, one minute apart."""

    healthy: str
    failing: str


SERIES_BY_ALERT = {
    "MonitorDead": {"monitor_heartbeat_seconds": Samples("0+60x1500", "0x1500")},
    "LiveStepDead": {"live_heartbeat_seconds": Samples("0+60x1500", "0+60x100 stale")},
    "StepsFailing": {"monitor_errors_total": Samples("0 1x1499", "0+1x1500")},
    "DataStale": {'data_stale{model="m"}': Samples("0x1500", "1x1500")},
    "FeedBroken": {'feed_broken{model="m"}': Samples("0x1500", "1x1500")},
    "Outage": {'outage{model="m"}': Samples("0x1500", "1x1500")},
    "DriftPersists": {
        'drift_sigma{model="m"}': Samples("0x1000 3x500", "3x1500"),
        'drift_threshold{model="m"}': Samples("2x1500", "2x1500"),
    },
    "CoverageOff": {'coverage_off{model="m"}': Samples("0x1500", "1x1500")},
    "RetrainingFailed": {'retraining_failed{model="m"}': Samples("1x100 0x1400", "1x1500")},
    "TritonFallback": {'fallbacks_total{model="m"}': Samples("7x1500", "0+1x1500")},
    "ApiErrors": {
        f'request_seconds_count{{{ROUTE_LABEL},status="503"}}': Samples("0+1x1500", "0+20x1500"),
        f'request_seconds_count{{{ROUTE_LABEL},status="200"}}': Samples("0+100x1500", "0+100x1500"),
    },
    "ApiSlow": {
        f'request_seconds_bucket{{{ROUTE_LABEL},le="0.05"}}': Samples("0+100x1500", "0+90x1500"),
        f'request_seconds_bucket{{{ROUTE_LABEL},le="0.1"}}': Samples("0+100x1500", "0+100x1500"),
        f'request_seconds_bucket{{{ROUTE_LABEL},le="+Inf"}}': Samples("0+100x1500", "0+100x1500"),
    },
}


def build_promtool_test(alert, should_fire):
    input_series = [
        {"series": f"tidecast_{name}", "values": samples.failing if should_fire else samples.healthy}
        for name, samples in SERIES_BY_ALERT[alert].items()
    ]
    expression_test = {
        "expr": f'count(ALERTS{{alertname="Tidecast{alert}",alertstate="firing"}})',
        "eval_time": "1490m",
        "exp_samples": [{"labels": "{}", "value": 1}] if should_fire else [],
    }
    return {"interval": "1m", "input_series": input_series, "promql_expr_test": [expression_test]}


def list_dashboard_queries():
    dashboards = [json.loads(path.read_text()) for path in CHART_FILES.glob("dashboards/*.json")]
    panels = [panel for dashboard in dashboards for panel in dashboard["panels"]]
    return [target["expr"] for panel in panels for target in panel.get("targets", ())]


def test_each_alert_fires_only_for_its_failure(tmp_path):
    tests = [build_promtool_test(alert, should_fire) for alert in SERIES_BY_ALERT for should_fire in (False, True)]
    suite = {"rule_files": [str(ALERTS_PATH)], "evaluation_interval": "10m", "tests": tests}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(suite))
    subprocess.run([require_program("promtool"), "test", "rules", tmp_path / "tests.yaml"], check=True)
    assert set(ALERT_RULES) == {f"Tidecast{alert}" for alert in SERIES_BY_ALERT}
    assert all(len(rule["annotations"]["runbook"]) > 80 for rule in ALERT_RULES.values())


def test_every_dashboard_query_and_alert_metric_returns_data(
    trained_model, live_bars, append_bars, workspace, tmp_path
):
    from tidecast.monitoring.replay import simulate_live_loop

    append_bars()
    simulate_live_loop(workspace, "m", live_bars["timestamp"].array.asi8[1350:], "never")
    api_port, live_port, monitor_port, prometheus_port, *triton_ports = find_free_ports(7)
    targets = [f"127.0.0.1:{port}" for port in (api_port, live_port, monitor_port, triton_ports[2])]
    scrape_config = {"job_name": "all", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [scrape_config]}))
    prometheus_options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{prometheus_port}",
    ]

    def has_query_result(query):
        httpx.get(f"http://127.0.0.1:{api_port}/v1/models/m/forecast")  # The rate queries need traffic.
        query = query.replace("$model", ".*").replace("$__rate_interval", "1m")
        response = httpx.get(f"http://127.0.0.1:{prometheus_port}/api/v1/query", params={"query": query})
        return response.status_code == 200 and response.json()["data"]["result"]

    queries = list_dashboard_queries()
    assert len(queries) > 20
    alert_expressions = [rule["expr"] for rule in ALERT_RULES.values()]
    metric_names = set(re.findall(r"tidecast_\w+", " ".join(queries + alert_expressions)))
    with ExitStack() as stack:
        triton_address = stack.enter_context(run_triton(triton_ports))
        commands = [
            [TIDECAST, "serve", "--no-live", "--port", api_port, "--triton", triton_address],
            [TIDECAST, "live", "--metrics-port", live_port, "--triton", triton_address],
            [TIDECAST, "monitor", "--watch", "--metrics-port", monitor_port],
            [require_program("prometheus"), *prometheus_options],
        ]
        for command in commands:
            stack.enter_context(run_process(*command, cwd=tmp_path, **DISCARD_OUTPUT))
        wait_until(lambda: is_listening(api_port) and is_listening(prometheus_port), timeout_seconds=120)
        for query in [*queries, *metric_names]:
            print(query)  # On a timeout, the captured output ends with the query that failed.
            wait_until(partial(has_query_result, query))
