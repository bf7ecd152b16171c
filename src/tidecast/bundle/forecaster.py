"""A saved model, ready to forecast."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tidecast.bundle.forecast_rows import PRICE_COLUMNS, to_frame
from tidecast.bundle.input_notes import list_row_notes, summarize_input_notes
from tidecast.bundle.manifest import Manifest
from tidecast.bundle.session import OnnxSession
from tidecast.core.errors import InputError
from tidecast.core.notes import Note, get_messages
from tidecast.core.time import format_timestamp, parse_timestamp_ns
from tidecast.data import sources
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.features.inputs import Featurizer, Inputs
from tidecast.models.adaptive import AdaptiveState, HorizonForecast, compute_forecasts
from tidecast.models.targets import compute_forward_returns, compute_masked_returns
from tidecast.spec import ReadOptions
from tidecast.storage.context import Storage


@dataclass(frozen=True)
class Prediction:
    """Forecasts in log returns, with what they were computed from."""

    rows: Bars  # the newest bar behind each forecast
    inputs: Inputs
    horizons: list[HorizonForecast]

    @property
    def is_out_of_range(self) -> np.ndarray:
        """Shape (rows,). Whether the forecast of every horizon yields to the baseline."""
        return self.horizons[0].is_out_of_range

    def compute_actual(self, horizons: tuple[int, ...]) -> np.ndarray:
        """Compute the log return after each row, shape (rows, horizons). It is NaN where unknown or flagged."""
        return _compute_actual(self.rows, self.inputs, horizons)

    def get_row_notes(self) -> list[list[Note]]:
        """Return the notes on each row's inputs. They are the same for any history of at least `history_bars`."""
        return list_row_notes(self.inputs, self.is_out_of_range)

    def summarize_notes(self) -> list[Note]:
        """Return one note for each code that any row has."""
        return summarize_input_notes(self.inputs, self.is_out_of_range)


def _compute_actual(rows: Bars, inputs: Inputs, horizons: tuple[int, ...]) -> np.ndarray:
    """Prefer the flags of `inputs`, which were computed with the history before `rows`."""
    if inputs.flags is None:
        return compute_forward_returns(rows, horizons)
    return compute_masked_returns(rows, inputs.flags.anomalies[-len(rows) :], horizons)


class Forecaster:
    """An opened bundle of a model that forecasts bars.

    Parameters
    ----------
    storage
        Resolves `lake:` sources and exogenous series. Forecasting from bars that hold every column does not use it.
    manifest
        The bundle's manifest.
    session
        Runs the graph, in this process or on Triton.
    version
        The version number in the registry, or None if the bundle is not registered.
    featurizer
        Needed if the spec has plugin features. By default, one with the built-in features only.
    """

    def __init__(
        self,
        storage: Storage,
        manifest: Manifest,
        session: OnnxSession,
        version: int | None = None,
        featurizer: Featurizer | None = None,
    ) -> None:
        self.storage = storage
        self.manifest = manifest
        self.session = session
        self.version = version
        self.spec = manifest.spec
        self.featurizer = featurizer or manifest.create_featurizer()
        self.train_end = manifest.train_end

    @property
    def history_bars(self) -> int:
        """The number of bars that one forecast needs."""
        return self.featurizer.history_bars

    def forecast(self, bars: sources.Source, since: Any = None, adapt: bool = False, **options: Any) -> pd.DataFrame:
        """Forecast from the newest bar, or from every bar since a time.

        Parameters
        ----------
        bars
            A frame, a file or any other source.
        since
            Forecast at every `as_of` from this UTC time on. By default, only at the newest.
        adapt
            Update the adaptive state with each outcome after the training data, once that outcome is known.
        **options
            How to read `bars`: the fields of `ReadOptions`.

        Returns
        -------
        pandas.DataFrame
            One row for each `as_of` and horizon, in prices. `attrs["notes"]` says how the bars were read, and which
            inputs were flagged, missing or outside the training range.
        """
        since_ns = None if since is None else parse_timestamp_ns(since)
        read_options = self._build_read_options(bars, since_ns, adapt, options)
        read_result = sources.read_bars(
            self.storage, bars, read_options, self.manifest.calendar, is_symbol_optional=not options.get("symbol")
        )
        history = self.validate_bars(read_result)
        notes = list(read_result.notes)
        start_index = self._find_start_index(history, since_ns, notes)

        if adapt:
            inputs, predictions = self._predict_with_adaptation(history, start_index)
        else:
            inputs = self.compute_inputs(history, start_index)
            predictions = [self.predict_from_inputs(history[start_index:], inputs)]

        # Adaptation starts at the end of training, so it may have predicted rows before `start_index`.
        bar_count = len(history) - start_index
        is_out_of_range = np.concatenate([prediction.is_out_of_range for prediction in predictions])
        notes += summarize_input_notes(inputs[-bar_count:], is_out_of_range[-bar_count:])
        row_count = bar_count * len(self.spec.horizons)
        parts = [self.to_columns(prediction) for prediction in predictions]
        frame = to_frame({name: np.concatenate([part[name] for part in parts])[-row_count:] for name in parts[0]})
        frame.attrs["notes"] = get_messages(notes)
        return frame

    def validate_bars(self, read_result: sources.ReadResult) -> Bars:
        """Check that what was read has this model's interval and enough valid bars, and return those bars."""
        calendar = self.manifest.calendar
        if read_result.interval and read_result.interval != calendar.interval:
            raise InputError(
                f"The model forecasts {calendar.interval} bars, and these are {read_result.interval} bars. "
                f"Shorter bars can be aggregated with --interval {calendar.interval}.",
                code="interval_mismatch",
            )
        bar_count = len(read_result.frame)
        if bar_count < self.history_bars:
            raise InputError(
                f"Too few bars: a forecast needs the newest {self.history_bars}, and got {bar_count}.",
                code="insufficient_history",
            )
        bars = Bars.from_frame(read_result.frame, calendar)
        check_bars(bars)
        return bars

    def join_and_select_columns(self, bars: Bars) -> Bars:
        """Return `bars` with exactly the training columns, reading the exogenous series unless they are joined."""
        required_columns = self.manifest.columns
        if self.spec.outside and not set(required_columns) <= bars.columns.keys():
            bars = join_exogenous_series(self.storage, bars, self.spec.outside)
        missing_columns = [name for name in required_columns if name not in bars.columns]
        if missing_columns:
            raise InputError(
                f"The model was trained with {', '.join(missing_columns)}, which these bars lack.",
                code="missing_column",
            )
        return replace(bars, columns={name: bars.columns[name] for name in required_columns})

    def compute_inputs(self, bars: Bars, start_index: int) -> Inputs:
        """Compute the inputs of `bars[start_index:]`. `start_index` must be at least `history_bars - 1`."""
        history = bars[start_index - self.history_bars + 1 :]
        inputs = self.featurizer.compute_inputs(self.join_and_select_columns(history))
        self.manifest.validate_feature_names(inputs.names)
        return inputs

    def predict(
        self, bars: Bars, start_index: int, states: list[AdaptiveState] | None = None, adapt: bool = False
    ) -> Prediction:
        """Forecast from each of `bars[start_index:]`. `states` and `adapt` are as in `predict_from_inputs`."""
        return self.predict_from_inputs(bars[start_index:], self.compute_inputs(bars, start_index), states, adapt)

    def predict_from_inputs(
        self, rows: Bars, inputs: Inputs, states: list[AdaptiveState] | None = None, adapt: bool = False
    ) -> Prediction:
        """Run the graph, and apply the adaptive state to its outputs.

        Parameters
        ----------
        rows
            The newest bar behind each row of `inputs`.
        states
            The adaptive state of each horizon. By default, the bundle's.
        adapt
            Update the states with each outcome among `rows`, once that outcome is known.
        """
        outputs = self.session.run(inputs.iter_batches())
        actual = _compute_actual(rows, inputs, self.spec.horizons) if adapt else None
        states = states or self.manifest.states
        forecasts = compute_forecasts(self.spec, rows.calendar, states, outputs, inputs, actual)
        return Prediction(rows, inputs, forecasts)

    def to_columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        """Convert a prediction to forecast columns, in prices and nanoseconds, ordered by `as_of` and horizon."""
        rows = prediction.rows
        horizons = np.array(self.spec.horizons)
        returns_by_horizon = [np.column_stack([forecast.point, forecast.quantiles]) for forecast in prediction.horizons]
        log_returns = np.stack(returns_by_horizon, axis=1)  # [rows, horizons, price columns]
        prices = (rows.close[:, None, None] * np.exp(log_returns)).reshape(-1, len(PRICE_COLUMNS))
        as_of = rows.as_of.repeat(len(horizons))
        if not np.isfinite(prices).all():
            row_index = np.argmin(np.isfinite(prices).all(axis=1))
            raise InputError(
                f"The forecast at {format_timestamp(as_of[row_index])} is not finite. Check the bars before it.",
                code="forecast_not_finite",
            )
        target_times = rows.calendar.get_close_times(rows.calendar.advance(rows.time[:, None], horizons))
        return {
            "as_of": as_of,
            "target_time": target_times.ravel(),
            "horizon": np.tile(horizons, len(rows)),
            "last_close": rows.close.repeat(len(horizons)),
            **dict(zip(PRICE_COLUMNS, prices.T, strict=True)),
            "version": np.full(len(as_of), self.version),
            "in_sample": as_of < self.train_end,
        }

    def _find_start_index(self, bars: Bars, since_ns: int | None, notes: list[Note]) -> int:
        """Return the index of the first bar to forecast from, adding a note if earlier ones lack history."""
        if since_ns is None:
            return len(bars) - 1
        as_of = bars.as_of
        start_index = int(np.searchsorted(as_of, since_ns))
        if start_index == len(bars):
            raise InputError(
                f"No bar closes at or after {format_timestamp(since_ns)}: "
                f"the newest closed at {format_timestamp(as_of[-1])}.",
                code="since_after_last_bar",
            )
        earliest_index = self.history_bars - 1
        if start_index >= earliest_index:
            return start_index
        message = f"Forecasts begin at {format_timestamp(as_of[earliest_index])}: each needs {self.history_bars} bars."
        notes.append(Note("forecasts_start_later", earliest_index - start_index, message))
        return earliest_index

    def _predict_with_adaptation(self, bars: Bars, start_index: int) -> tuple[Inputs, list[Prediction]]:
        """Return the inputs of all predicted rows, and the predictions up to and after the end of training.

        The bundle's state has learned the training rows already, so only the rows after them update it.
        """
        adaptation_index = max(int(np.searchsorted(bars.as_of, self.train_end)), self.history_bars - 1)
        first_index = min(start_index, adaptation_index)
        rows = bars[first_index:]
        inputs = self.compute_inputs(bars, first_index)
        split_row = adaptation_index - first_index
        predictions = []
        if split_row:
            predictions.append(self.predict_from_inputs(rows[:split_row], inputs[:split_row]))
        if split_row < len(rows):
            predictions.append(self.predict_from_inputs(rows[split_row:], inputs[split_row:], adapt=True))
        return inputs, predictions

    def _build_read_options(
        self, source: sources.Source, since_ns: int | None, adapt: bool, options: dict[str, Any]
    ) -> ReadOptions:
        """Read the training source with its training options, and ask a remote source only for the bars needed."""
        training_options = self.spec.reading
        calendar = self.manifest.calendar
        defaults = {"interval": training_options.interval}
        if self.spec.source and sources.describe_source(source) == self.spec.source:
            defaults = training_options.model_dump(exclude={"since", "until"})
        if sources.is_exchange(source) or sources.get_scheme(source) == "yahoo":
            oldest_as_of = pd.Timestamp(ReadOptions.parse(options).until or "now", tz="UTC").value
            if since_ns is not None:
                oldest_as_of = min(oldest_as_of, since_ns)
            if adapt:
                oldest_as_of = min(oldest_as_of, self.train_end)
            # Twice the history allows for holidays and missing bars.
            oldest_open = calendar.advance(np.array([oldest_as_of]), -2 * self.history_bars)[0]
            defaults["interval"] = training_options.interval or calendar.interval
            defaults["since"] = format_timestamp(oldest_open)
        values = {key: value for key, value in (*defaults.items(), *options.items()) if value is not None}
        return ReadOptions.parse(values)
