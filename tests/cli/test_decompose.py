import json

import numpy as np
import pandas as pd
import pytest
from support import simulate_bars

from tidecast.data.bars import Bars


@pytest.mark.parametrize(("cache_flag", "expected_part_count"), [("--cache", 1), ("--no-cache", 0)])
def test_decompose_writes_modes_that_sum_to_the_close(run_cli, tmp_path, home, cache_flag, expected_part_count):
    output_path = tmp_path / "modes.parquet"
    options = ["--method", "vmd", "--window", 65, "--out", output_path, cache_flag, "--json"]
    exit_status, stdout, _ = run_cli("decompose", "sim:bars=1000", *options)
    assert exit_status == 0
    assert json.loads(stdout)["rows"] == 1000 - 64
    assert len(list(home.glob("lake/modes/*/*.parquet"))) == expected_part_count

    bars = Bars.from_frame(simulate_bars(1000))
    modes = pd.read_parquet(output_path).set_index("as_of")
    assert list(modes) == ["mode_0", "mode_1", "mode_2", "mode_3", "mode_4", "residual"]
    np.testing.assert_array_equal(modes.index.asi8, bars.as_of[64:])
    np.testing.assert_allclose(modes.sum(axis=1), bars.close[64:])
