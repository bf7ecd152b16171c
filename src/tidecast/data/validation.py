"""Validation of bars with Great Expectations, which takes seconds to import: import this module lazily."""

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import DataContextConfig, InMemoryStoreBackendDefaults
from great_expectations.expectations import ExpectColumnValuesToBeBetween, ExpectColumnValuesToNotBeNull

from tidecast.data.bar_checks import BarConstraint, count_quirks, create_invalid_bars_error, iter_constraints
from tidecast.data.bars import Bars


def validate_bars(bars: Bars) -> dict[str, int]:
    """Run the constraints of `bar_checks` as an expectation suite.

    Returns
    -------
    dict of str to int
        The count of each tolerated irregularity, as from `count_quirks`.

    Raises
    ------
    InputError
        `invalid_bars`, with the violating rows in the message; `missing_close`; or `no_rows`.
    """
    constraints = list(iter_constraints(bars))
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars={"globally": False},
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    frame = pd.DataFrame({constraint.name: constraint.values for constraint in constraints}, copy=False)
    batch = context.data_sources.pandas_default.read_dataframe(frame)
    suite_result = batch.validate(_build_suite(constraints), result_format="BOOLEAN_ONLY")

    failed_names = {result.expectation_config.kwargs["column"] for result in suite_result.results if not result.success}
    if failed_names:
        violated_constraints = [constraint for constraint in constraints if constraint.name in failed_names]
        raise create_invalid_bars_error(bars, violated_constraints)
    return count_quirks(bars)


def _build_suite(constraints: list[BarConstraint]) -> gx.ExpectationSuite:
    expectations = []
    for constraint in constraints:
        expectations.append(
            ExpectColumnValuesToBeBetween(
                column=constraint.name, min_value=constraint.minimum, max_value=constraint.maximum
            )
        )
        if not constraint.allows_nan:
            expectations.append(ExpectColumnValuesToNotBeNull(column=constraint.name))
    return gx.ExpectationSuite("bars", expectations)
