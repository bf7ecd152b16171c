"""The request and response schemas. Their class names and descriptions appear in the OpenAPI document."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from tidecast.bundle.forecast_rows import PRICE_COLUMNS

_PRICE_FIELDS: dict[str, Any] = dict.fromkeys(("last_close", *PRICE_COLUMNS), float)
Row = create_model(
    "Row", as_of=datetime, target_time=datetime, horizon=int, **_PRICE_FIELDS, version=int, in_sample=bool
)


class Forecasts(BaseModel):
    """The forecasts from one bar, with one row per horizon."""

    forecasts: list[Row]
    backend: Literal["process", "triton"]
    fallback: str | None = Field(None, description="Why Triton was not used, although it is configured.")
    notes: list[str] = Field(
        [],
        description="What was flagged, imputed, late or dropped, and why the forecast may be out of date.",
    )


class Verdict(BaseModel):
    """The out-of-sample results at one horizon."""

    horizon: int
    point_skill: bool
    range_skill: bool
    tradable: bool
    rmse_ratio: float
    pinball_ratio: float
    coverage_90: float


class Model(BaseModel):
    """The serving version of a model."""

    name: str
    version: int
    horizons: list[int]
    interval: str
    history_bars: int = Field(description="The number of bars that a forecast needs.")
    columns: list[str] = Field(description="The keys that each posted bar needs, in addition to `timestamp`.")
    verdicts: list[Verdict]
    follow: str | None
    train_end: str
    paused: str | None = Field(description="The reason, if the model is paused.")


class Problem(BaseModel):
    """The body of an error response."""

    detail: str


# The request schema is written out because posted bars are parsed by column, which is several times faster than
# validating one Pydantic model per bar.
_BAR_SCHEMA = {
    "type": "object",
    "required": ["timestamp", "close"],
    "properties": {
        "timestamp": {"type": ["string", "number"], "description": "The bar's open time."},
        **{name: {"type": ["number", "null"]} for name in ("open", "high", "low", "close", "volume")},
    },
}
_BODY_SCHEMA = {"type": "object", "required": ["bars"], "properties": {"bars": {"type": "array", "items": _BAR_SCHEMA}}}
POSTED_BARS_SCHEMA = {"requestBody": {"required": True, "content": {"application/json": {"schema": _BODY_SCHEMA}}}}


def describe_errors(*status_codes: int) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses` argument, which declares that each status code has a `Problem` body."""
    return {status_code: {"model": Problem} for status_code in status_codes}
