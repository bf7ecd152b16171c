import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import expect_error, simulate_bars

from tidecast.core.errors import InputError
from tidecast.core.settings import Settings
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.data.ingest import ingest_to_lake
from tidecast.data.sentiment import score_sentiment
from tidecast.spec.source import ExogenousSeriesConfig, ReadOptions
from tidecast.storage.context import Storage

BARS = Bars.from_frame(simulate_bars(240))  # The bar at row n closes n + 1 hours into 2020.
FEAR_INDEX_CSV = "date,Fear Index,label\n2020-01-01,10,a\n2020-01-02,20,b\n2020-01-03,,c\n2020-01-04,40,d\n"
HEADLINES_CSV = """published_at,headline
2020-01-01 05:30,A great and wonderful win
2020-01-01 07:00,A terrible and awful loss
2020-01-02 00:00,Good news on some hour of this day
"""
MONTHLY_RATE_CSV = "date,rate\n" + "".join(f"2019-{month:02}-01,1\n" for month in range(1, 13))


def create_storage(directory):
    return Storage(Settings.for_directory(directory / "home"))


def join_csv(directory, csv_text, bars=BARS, **overrides):
    """Write `csv_text` to x.csv, join it to `bars` as the series `x`, and return the added columns without prefix."""
    path = directory / "x.csv"
    path.write_text(csv_text)
    config = ExogenousSeriesConfig.parse({"name": "x", "source": str(path), "delay": "0"} | overrides)
    columns = join_exogenous_series(create_storage(directory), bars, [config]).columns
    return {name.removeprefix("outside.x."): columns[name] for name in columns.keys() - bars.columns.keys()}


def test_value_is_used_from_its_delay_until_max_age(tmp_path):
    columns = join_csv(tmp_path, FEAR_INDEX_CSV, delay="1d", max_age="3d")
    assert list(columns) == ["fear_index"]
    assert_array_equal(columns["fear_index"], np.repeat([np.nan, 10, 20, 40, np.nan], [23, 24, 48, 73, 72]))


def test_bar_of_another_asset_is_unavailable_before_it_closes(tmp_path):
    daily_bars = simulate_bars(20, interval="1d", seed=2)
    close = join_csv(tmp_path, daily_bars.to_csv(index=False), kind="price")["close"]
    assert_array_equal(close, np.repeat([np.nan, *daily_bars["close"][:10]], [23, *[24] * 9, 1]))


def test_texts_are_aggregated_to_a_mean_score_and_a_count(tmp_path):
    columns = join_csv(tmp_path, HEADLINES_CSV, window="2h")
    positive = score_sentiment("A great and wonderful win", "vader")
    negative = score_sentiment("A terrible and awful loss", "vader")
    assert positive > 0.5 > -0.5 > negative
    assert_array_equal(columns["count"][4:9], [np.nan, 1, 2, 1, 0])
    assert_allclose(columns["sentiment"][4:9], [np.nan, positive, (positive + negative) / 2, negative, np.nan])


def test_text_with_only_a_date_is_available_when_that_day_ends(tmp_path):
    counts = join_csv(tmp_path, HEADLINES_CSV, window="1h")["count"]
    assert list(np.flatnonzero(counts > 0)) == [5, 6, 47]


@given(st.integers(0, 200), st.integers(1, 40), st.sampled_from([FEAR_INDEX_CSV, HEADLINES_CSV]))
def test_joined_values_do_not_depend_on_the_range_of_bars(tmp_path_factory, start_row, row_count, csv_text):
    directory = tmp_path_factory.mktemp("exogenous")
    rows = slice(start_row, start_row + row_count)
    full_columns = join_csv(directory, csv_text, delay="3h")
    slice_columns = join_csv(directory, csv_text, BARS[rows], delay="3h")
    assert full_columns.keys() == slice_columns.keys()
    for name, values in full_columns.items():
        assert_array_equal(slice_columns[name], values[rows])


@pytest.mark.parametrize("csv_text", [FEAR_INDEX_CSV, HEADLINES_CSV], ids=["values", "texts"])
@pytest.mark.parametrize(
    "bars", [BARS, BARS[50:51], Bars(BARS.time + 10**17, BARS.columns, BARS.calendar)], ids=["all", "one", "later"]
)
def test_lake_source_gives_the_same_columns_as_the_file(tmp_path, csv_text, bars):
    expected = join_csv(tmp_path, csv_text, bars)
    assert ingest_to_lake(create_storage(tmp_path), tmp_path / "x.csv", ReadOptions()).name == "x"
    np.testing.assert_equal(join_csv(tmp_path, "", bars, source="lake:x"), expected)


@pytest.mark.parametrize(
    ("csv_text", "overrides", "code", "detail"),
    [
        (FEAR_INDEX_CSV, {"columns": ["greed"]}, "unknown_name", "'x'.*'greed'"),
        (FEAR_INDEX_CSV, {"delay": None}, "invalid_setting", "delay"),
        (MONTHLY_RATE_CSV, {}, "max_age_too_short", "max_age"),
        ("date,close\n2020-01-01,1\n2020-01-02,0\n", {"kind": "price"}, "invalid_exogenous_price", "2020-01-02"),
    ],
    ids=["column", "delay", "max_age", "price"],
)
def test_invalid_series_raises_input_error(tmp_path, csv_text, overrides, code, detail):
    with expect_error(code, InputError) as error:
        join_csv(tmp_path, csv_text, **overrides)
    assert error.match(detail)


def test_real_on_chain_rows_are_available_the_next_day(workspace, real_data):
    path = real_data / "market/btc_onchain_1d.parquet"
    config = ExogenousSeriesConfig(name="chain", source=str(path), delay="1d", columns=("tx_count", "price_usd"))
    columns = join_exogenous_series(workspace, BARS, [config]).columns
    rows = pd.read_parquet(path)
    assert_array_equal(columns["outside.chain.tx_count"][22:24], [np.nan, rows["tx_count"][0]])
    assert columns["outside.chain.price_usd"][47] == rows["price_usd"][1]


@pytest.mark.service
def test_hugging_face_classifier_is_loaded_by_name(tmp_path):
    pytest.importorskip("transformers")
    model_name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    sentiment = join_csv(tmp_path, HEADLINES_CSV, window="1h", sentiment=model_name)["sentiment"]
    assert sentiment[5] > 0.9 > -0.9 > sentiment[6]
    assert -1 <= score_sentiment("long " * 5000, model_name) <= 1
    with expect_error("sentiment_model_not_found", InputError):
        score_sentiment("text", str(tmp_path))
