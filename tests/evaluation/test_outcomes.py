import numpy as np
import pandas as pd

from tidecast.evaluation.outcomes import OUT_OF_FOLD_FILE, ForecastOutcomes, load_outcomes, save_outcomes
from tidecast.spec import Spec


def test_mask_is_stored_and_defaults_to_false_in_a_file_without_it(tmp_path):
    values = np.ones(2)
    quantiles = np.ones((2, 7))
    is_masked = np.array([True, False])
    outcomes = ForecastOutcomes(np.arange(2), values, values, values, quantiles, quantiles, np.ones((2, 3)), is_masked)
    save_outcomes(Spec(), [outcomes], tmp_path)
    assert load_outcomes(tmp_path)[1].is_masked.tolist() == [True, False]

    path = tmp_path / OUT_OF_FOLD_FILE
    pd.read_parquet(path).drop(columns="is_masked").to_parquet(path)
    assert load_outcomes(tmp_path)[1].is_masked.tolist() == [False, False]
