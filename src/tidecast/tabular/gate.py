"""The gate's checks of a tabular model, as pure functions of its scores and stored predictions."""

import pandas as pd

from tidecast.bundle.manifest import BaseManifest
from tidecast.evaluation.check import Check
from tidecast.evaluation.metrics import compute_pearson
from tidecast.promotion.gate import CHAMPION_CHECK, MIN_COMPARISON_OUTCOMES, MIN_HISTORY_FRACTION
from tidecast.tabular.manifest import TabularScore
from tidecast.training.member_settings import is_same_method

_ROW_KEY = ["as_of", "actual"]  # A table has no key of its own, so its rows are matched by time and target.


def check_correlation(score: TabularScore) -> Check:
    """Require a significantly positive correlation with the target, which the baseline (a mean) does not have."""
    passed = score.pearson > 0 and score.pearson_p < score.level
    verdict = "significantly above 0" if passed else "not significantly above 0"
    detail = (
        f"Its out-of-fold Pearson correlation is {score.pearson:.4f}, which is {verdict} (p = {score.pearson_p:.2g})."
    )
    return Check("baseline", passed, detail, {"pearson": score.pearson, "p": score.pearson_p, "level": score.level})


def compare_predictions(
    challenger: BaseManifest,
    challenger_predictions: pd.DataFrame,
    champion: BaseManifest,
    champion_predictions: pd.DataFrame,
) -> Check:
    """Compare two versions by their stored out-of-fold predictions, since a table is too large to keep for a refit.

    A refit of the champion's recipe fails if its data is older, and otherwise passes if it has at least
    `MIN_HISTORY_FRACTION` of the champion's rows. Any other version must have the higher Pearson correlation on the
    rows that both predicted.

    Parameters
    ----------
    challenger_predictions, champion_predictions
        The columns `as_of`, `actual` and `prediction`.
    """
    if is_same_method(challenger, champion):
        if challenger_predictions["as_of"].max() < champion_predictions["as_of"].max():
            return Check(CHAMPION_CHECK, False, "It has the champion's recipe, and its data is older.")
        if challenger.data.bars >= MIN_HISTORY_FRACTION * champion.data.bars:
            return Check(CHAMPION_CHECK, True, "It has the champion's recipe, and its data is not older.")

    shared_rows = challenger_predictions.drop_duplicates().merge(
        champion_predictions.drop_duplicates(_ROW_KEY), on=_ROW_KEY, suffixes=("_challenger", "_champion")
    )
    shared_rows = shared_rows.dropna()
    if len(shared_rows) < MIN_COMPARISON_OUTCOMES:
        detail = (
            f"Its folds share {len(shared_rows):,} rows with the champion's; at least {MIN_COMPARISON_OUTCOMES} are "
            "required. Train both on the same table."
        )
        return Check(CHAMPION_CHECK, False, detail)

    actual = shared_rows["actual"].to_numpy()
    challenger_pearson = compute_pearson(actual, shared_rows["prediction_challenger"].to_numpy())
    champion_pearson = compute_pearson(actual, shared_rows["prediction_champion"].to_numpy())
    detail = (
        f"On {len(shared_rows):,} shared rows its Pearson correlation is {challenger_pearson:.4f}, and must be above "
        f"the champion's {champion_pearson:.4f}."
    )
    numbers = {"pearson": challenger_pearson, "limit": champion_pearson}
    return Check(CHAMPION_CHECK, challenger_pearson > champion_pearson, detail, numbers)
