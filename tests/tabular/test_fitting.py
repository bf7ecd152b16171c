import numpy as np

from benchmarks.wide import LABEL_SPAN_ROWS
from tidecast import Spec
from tidecast.tabular.dataset import TabularDataset
from tidecast.tabular.fitting import fit_tabular_model

SPEC = Spec(
    target="label", members="ridge", folds={"count": 2}, horizons=[LABEL_SPAN_ROWS], selection={"information": 12}
)


def predict_out_of_fold(table):
    dataset = TabularDataset(table)
    fit = fit_tabular_model(SPEC, dataset, slice(None), dataset.read_times(), table["label"].to_numpy())
    return fit.out_of_fold.blended


def replace_labels_from_row(table, row):
    modified = table.copy()
    modified.loc[row:, "label"] = 50 * modified["bid_qty"][row:]
    return modified


def test_labels_affect_only_the_predictions_of_later_folds(training_table):
    # The two folds test on rows 4,000 to 6,000 and 6,000 to 8,000.
    expected = predict_out_of_fold(training_table)
    np.testing.assert_array_equal(predict_out_of_fold(replace_labels_from_row(training_table, 6000)), expected)

    predictions = predict_out_of_fold(replace_labels_from_row(training_table, 4000))
    np.testing.assert_array_equal(predictions[:2000], expected[:2000])
    assert not np.allclose(predictions[2000:], expected[2000:])
