"""A column that restates the target is never promoted as skill."""

import numpy as np
import pandas as pd
import pytest

import tidecast
from tidecast.tabular.leakage import is_copy_of_target
from tidecast.training.binning import assign_quantile_bins, count_bin_pairs, encode_bin_pairs

GENERATOR = np.random.default_rng(0)
LABEL = np.convolve(GENERATOR.standard_t(4, 5059), np.ones(60), "valid") + 1  # 5,000 overlapping 60-row returns
NOISE = GENERATOR.normal(0, LABEL.std(), len(LABEL))
COLUMNS = {
    "copy": (LABEL, True),
    "negated and scaled": (5 - 3 * LABEL, True),
    "exponential": (np.exp(LABEL / 10), True),
    "sign": (np.sign(LABEL), True),
    "noisy copy": (LABEL + 0.15 * NOISE, True),
    "previous row's label": (np.roll(LABEL, 1), True),
    "copy in some rows": (np.where(NOISE > 0, LABEL, np.nan), True),
    "strong predictor": (LABEL + NOISE, False),
    "last completed label": (np.roll(LABEL, 60), False),
    "rare event": ((np.arange(len(LABEL)) == 7).astype(float), False),
    "constant": (np.ones(len(LABEL)), False),
    "empty": (np.full(len(LABEL), np.nan), False),
}


@pytest.mark.parametrize(("column", "expected"), COLUMNS.values(), ids=COLUMNS)
def test_only_restatements_of_the_target_count_as_copies(column, expected):
    pair_codes = encode_bin_pairs(assign_quantile_bins(LABEL), assign_quantile_bins(column))
    assert is_copy_of_target(count_bin_pairs(pair_codes)) is expected


def test_table_with_a_copy_of_its_label_is_refused_and_claims_no_skill(registry_home, run_cli):
    table = pd.DataFrame({"noise": NOISE, "future_return": 100 * LABEL, "label": LABEL})
    result = tidecast.train(table, "wide", target="label", members="ridge", folds={"count": 2})

    assert (result.promoted, result.champion) == (False, None)
    assert [check.name for check in result.manifest.failed_checks] == ["causality"]
    assert "future_return" in result.reason
    assert result.horizons[0]["point_skill"] is False
    assert "future_return" in result.manifest.describe_verdict()[1]
    assert run_cli("models", "promote", "wide", 1, "--force", "--reason", "override")[0] == 1
