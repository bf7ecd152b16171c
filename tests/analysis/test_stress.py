import json

import yaml
from support import QUICK_SPEC


def test_command_identifies_the_member_and_features_that_carry_a_planted_signal(run_cli, tmp_path):
    spec = QUICK_SPEC | {"members": ["ridge", "random_walk"], "features": ["close", "volume"]}
    spec_path = tmp_path / "spec.yaml"
    spec_path.write_text(yaml.safe_dump(spec))
    exit_status, stdout, _ = run_cli("stress", "sim:bars=3000,signal=0.4", "--spec", spec_path, "--json")
    assert exit_status == 0

    result = json.loads(stdout)
    ablations = result["ablations"]
    worse_variants = {row["variant"] for row in ablations if row["pinball_vs_whole"] > 1.02 and row["worse_p"] < 0.05}
    assert worse_variants == {"without ridge", "with equal weights", "without close features"}
    assert result["importance"][0]["shuffled"] == "all of close"
    # The volatility terciles and the times of day each partition the outcomes.
    assert sum(row["outcomes"] for row in result["conditions"]) == 2 * ablations[0]["outcomes"]
    [crash] = result["crash"]
    assert crash["all_finite"] is True
    assert crash["widest_range_vs_calm"] > 1.2
    assert 5 < crash["median_recovery_bars"] < 100
    assert 1 < result["missing"][1]["pinball_vs_intact"] < 1.05
