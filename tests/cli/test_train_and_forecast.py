"""Training and forecasting through the command line give the same results as through Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from support import PRICE_COLUMNS, simulate_bars

import tidecast
from tidecast.cli import app

SOURCE = "sim:bars=1500,signal=0.3"
VERDICT_KEYS = ["horizon", "point_skill", "range_skill", "tradable", "rmse_ratio", "pinball_ratio", "coverage_90"]


def test_command_line_trains_and_forecasts_like_python(registry_home, run_cli, tmp_path):
    bars = simulate_bars(signal=0.3)
    bars_path = tmp_path / "<b>&.csv"
    bars.to_csv(bars_path, index=False)

    status, output, _ = run_cli("train", bars_path, "--name", "m", "--horizons", "1,4", "--members", "Ridge", "--json")
    result = json.loads(output)
    assert (status, result["name"], result["version"], result["promoted"]) == (0, "m", 1, True)
    assert [list(verdicts) for verdicts in result["horizons"]] == [VERDICT_KEYS, VERDICT_KEYS]
    report = Path(result["report"]).read_text()
    assert "&lt;b&gt;&amp;.csv" in report
    assert "http" not in report.replace("http-equiv", "").split("base64,")[0]
    headline = report.split("<h1>")[1].split(".")[0]
    assert headline in run_cli("models", "show", "m")[1]

    expected = tidecast.load("m").forecast(bars, since="2020-03-01")
    bundle_directory = json.loads(run_cli("models", "show", "m", "--json")[1])["bundle"]
    assert {path.suffix for path in Path(bundle_directory).iterdir()} == {".json", ".parquet", ".onnx"}
    for model in ("m", "m@champion", "m@1", bundle_directory):
        rows = json.loads(run_cli("forecast", model, "--data", bars_path, "--json")[1])["forecasts"]
        np.testing.assert_allclose(pd.DataFrame(rows)[PRICE_COLUMNS], expected[PRICE_COLUMNS][-2:], rtol=1e-8)
        assert (rows[0]["as_of"], rows[0]["version"]) == ("2020-03-03T12:00:00Z", 1)

    output_path = tmp_path / "out.parquet"
    assert run_cli("forecast", "m", "--since", "2020-03-01", "--out", output_path)[0] == 0
    pd.testing.assert_frame_equal(pd.read_parquet(output_path), expected, rtol=1e-8)

    original_content = bars_path.read_bytes()
    assert run_cli("forecast", "m", "--data", bars_path, "--out", bars_path)[0] == 2
    assert bars_path.read_bytes() == original_content

    status, _, error = run_cli("forecast", "m@7")
    assert status == 2
    assert "challenger, champion, 1" in error
    blend_weights = json.loads(run_cli("explain", "m", "--json")[1])["blend"]
    assert blend_weights["weights 4 ahead"] == {"ridge": 1}


@pytest.mark.parametrize(
    ("arguments", "named_value"),
    [
        (["train"], "source"),
        (["train", "absent.csv"], "absent.csv"),
        (["train", SOURCE, "--horizons", "0"], "horizons"),
        (["train", SOURCE, "--name", "a'b"], "name"),
        (["train", SOURCE, "--preset", "best"], "'best'"),
        (["train", SOURCE, "--spec", "absent.yaml"], "absent.yaml"),
        (["forecast", "nothing' or ''='"], "nothing' or ''='"),
        (["forecast", "./nowhere"], "manifest.json"),
        (["models", "history", "nothing"], "'nothing'"),
    ],
)
def test_invalid_arguments_give_one_message_and_status_2(run_cli, home, arguments, named_value):
    status, output, error = run_cli(*arguments)
    assert (status, output) == (2, "")
    assert named_value in error
    assert error.count("Error: ") == 1
    assert not (home / "mlflow.db").exists()


def test_starter_spec_states_the_defaults_and_is_never_overwritten(run_cli, tmp_path):
    spec_path = tmp_path / "spec.yaml"
    assert run_cli("init", spec_path)[0] == 0
    assert run_cli("init", spec_path)[0] == 2
    assert tidecast.Spec.load(spec_path) == tidecast.Spec(name="my-model", source="sample:nasdaq", horizons=[1, 5])


def iter_commands(command, path):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_commands(subcommand, f"{path} {name}")


def test_every_option_has_help():
    commands = dict(iter_commands(typer.main.get_command(app), "tidecast"))
    assert "tidecast models promote" in commands
    undocumented = [
        f"{path}: {parameter.name}"
        for path, command in commands.items()
        for parameter in command.params
        if not parameter.help and not parameter.hidden
    ]
    assert undocumented == []
