"""No command overwrites one of its inputs."""

from pathlib import Path

import pytest
from support import simulate_bars


@pytest.mark.parametrize(
    "command_line",
    [
        "ingest data/bars.csv --out data/bars.csv",
        "ingest data/*.csv --out data/bars.csv --name eth",
        "ingest data --out symlink.csv",
        "ingest fear.csv hardlink.csv --out data/bars.csv",
        "decompose data/b*.csv --method wavelet --out hardlink.csv",
        "compare data/bars.csv --spec spec.yaml --out fear.csv",
        "tune data/bars.csv --spec spec.yaml --out spec.yaml",
        "tune data/bars.csv --space space.yaml --out space.yaml",
    ],
)
def test_output_that_is_an_input_is_refused(run_cli, tmp_path, monkeypatch, command_line):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    simulate_bars(50).to_csv("data/bars.csv", index=False)
    Path("symlink.csv").symlink_to("data/bars.csv")
    Path("hardlink.csv").hardlink_to("data/bars.csv")
    Path("fear.csv").write_text("date,score\n2024-01-01,1\n")
    Path("spec.yaml").write_text("outside: [{name: fear, source: fear.csv, delay: 1d}]")
    Path("space.yaml").write_text("ridge: {}")
    contents = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".csv", ".yaml")}
    status, _, stderr = run_cli(*command_line.split())
    assert status == 2
    assert "would overwrite the input" in stderr
    assert {path: path.read_bytes() for path in contents} == contents
