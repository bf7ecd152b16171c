"""The public Python functions, the MLflow pyfunc, and what importing the package does to its caller."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from servers import run_mlflow_server
from support import simulate_bars, train_model

import tidecast

BARS = simulate_bars(signal=0.3)


def run_python(script, **variables):
    return subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ | variables)


def list_imported_modules(statement):
    return set(run_python(f"import sys, tidecast; {statement}; print(*sys.modules)").split())


@pytest.mark.slow
def test_same_spec_data_and_seed_give_identical_forecasts(registry_home):
    forecasts = {}
    for name, seed in (("first", 1), ("same-seed", 1), ("other-seed", 2)):
        train_model(BARS, name, members="ridge,xgboost,mlp", seed=seed)
        forecasts[name] = tidecast.load(f"{name}@1").forecast(BARS, since="2020-02-01")
    assert forecasts["first"].equals(forecasts["same-seed"])
    assert not forecasts["first"].equals(forecasts["other-seed"])


def test_registered_model_loads_as_a_pyfunc(registry_home, workspace):
    import mlflow

    train_model(BARS)
    mlflow.set_tracking_uri(workspace.registry.tracking_uri)
    try:
        model = mlflow.pyfunc.load_model("models:/m@champion")
    finally:
        mlflow.set_tracking_uri(None)
    expected = tidecast.load("m").forecast(BARS, since="2020-03-01")
    pd.testing.assert_frame_equal(model.predict(BARS, params={"since": "2020-03-01"}), expected)
    assert model.metadata.get_output_schema().input_names() == list(expected)


@pytest.mark.slow
def test_forecast_command_through_an_mlflow_server_imports_no_training_library(tmp_path, monkeypatch):
    statement = (
        "import atexit, tidecast.cli; atexit.register(lambda: print(*sys.modules)); "
        "sys.argv[1:] = ['forecast', 'm', '--data', 'sim:']; tidecast.cli.main()"
    )
    with run_mlflow_server(tmp_path) as server_url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server_url)
        train_model(BARS)
        monkeypatch.setenv("TIDECAST_HOME", str(tmp_path / "other-machine"))
        modules = list_imported_modules(statement)
    assert {"mlflow", "feast", "torch"} & modules == {"mlflow"}


def test_forecasting_from_a_directory_imports_no_training_library():
    modules = list_imported_modules("tidecast.load('tests/stored/bundle').forecast('sim:')")
    assert "onnxruntime" in modules
    assert not {"torch", "xgboost", "great_expectations", "mlflow", "numba", "sklearn", "sqlalchemy"} & modules


def test_command_line_help_imports_no_data_library():
    modules = list_imported_modules("import tidecast.cli")
    assert "typer" in modules
    assert not {"numpy", "pandas", "pydantic"} & modules


def test_import_disables_telemetry_but_keeps_explicit_settings():
    script = (
        "import json, os; del os.environ['DO_NOT_TRACK']; import tidecast; "
        "print(json.dumps([os.environ['DO_NOT_TRACK'], os.environ['MLFLOW_HTTP_REQUEST_MAX_RETRIES'], "
        "os.environ['HF_HUB_DISABLE_TELEMETRY']]))"
    )
    output = run_python(script, MLFLOW_HTTP_REQUEST_MAX_RETRIES="9", HF_HUB_DISABLE_TELEMETRY="0")
    assert json.loads(output) == ["1", "9", "0"]
