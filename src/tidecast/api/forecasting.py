"""Computing the body of a forecast response, with the notes on its inputs."""

import msgspec
from fastapi import HTTPException

from tidecast.api.model_cache import LoadedModel
from tidecast.api.request_parsing import parse_posted_bars
from tidecast.bundle.forecast_rows import to_json_rows
from tidecast.bundle.forecaster import Forecaster, Prediction
from tidecast.core.errors import InputError
from tidecast.core.notes import Note, get_messages
from tidecast.core.time import Clock
from tidecast.serving.late_inputs import Watermark, list_forecast_notes
from tidecast.serving.live_forecaster import require_mirrors
from tidecast.serving.online_inputs import OnlineInputs
from tidecast.serving.online_store import OnlineStore, OnlineStoreUnavailableError
from tidecast.serving.series_reader import describe_missing_series
from tidecast.serving.staleness import describe_staleness


def forecast_from_online_store(model: LoadedModel, online_store: OnlineStore, clock: Clock) -> bytes:
    """Forecast from the inputs that the live step has stored. Raise an `HTTPException` if none are usable."""
    manifest = model.local_forecaster.manifest
    if not manifest.spec.follow:
        raise HTTPException(409, f"{describe_missing_series(manifest)} Or POST bars to this route.")
    try:
        inputs = online_store.read_inputs(model.version.name, model.version.number)
    except OnlineStoreUnavailableError as error:
        raise HTTPException(503, str(error)) from None
    if not inputs or not _is_for_model(inputs, model):
        raise HTTPException(
            503, f"The live step has computed no inputs from {manifest.spec.follow}. See `tidecast status`."
        )
    notes = [*inputs.notes, *_list_revision_notes(model, inputs)]
    staleness_message = describe_staleness(manifest, inputs.as_of, clock())
    if staleness_message:
        raise HTTPException(503, " ".join([staleness_message, *get_messages(notes)]))
    prediction, backend_fields = model.predict_with_fallback(inputs.predict)
    return _encode_response(model, prediction, backend_fields, notes)


def forecast_from_body(model: LoadedModel, request_body: bytes, clock: Clock) -> bytes:
    """Forecast from the newest of the posted bars.

    Raises
    ------
    InputError
        If the body is invalid.
    ServiceUnavailableError
        If an exogenous series cannot be read from the lake.
    """
    bars, notes = parse_posted_bars(request_body, model.local_forecaster, clock())
    watermarks = [] if _has_all_columns(model, bars.columns) else _read_watermarks(model)

    def predict_newest_bar(forecaster: Forecaster) -> Prediction:
        return forecaster.predict(bars, len(bars) - 1, model.adaptive_states)

    prediction, backend_fields = model.predict_with_fallback(predict_newest_bar)
    [input_notes] = list_forecast_notes(prediction, watermarks)
    return _encode_response(model, prediction, backend_fields, notes + input_notes)


def _has_all_columns(model: LoadedModel, columns: dict) -> bool:
    """Return whether the posted `columns` include the exogenous ones, so that nothing is joined."""
    return set(model.local_forecaster.manifest.columns) <= columns.keys()


def _read_watermarks(model: LoadedModel) -> list[Watermark]:
    try:
        return model.watermarks.read_watermarks()
    except InputError as error:  # The lake lacks a series or a column, which is no fault of the request.
        require_mirrors(model.local_forecaster)
        raise HTTPException(503, str(error)) from None


def _is_for_model(inputs: OnlineInputs, model: LoadedModel) -> bool:
    """Reject the inputs of a deleted model with this version number, and those of a series no longer followed."""
    if inputs.run_id is None:  # An earlier release stored them, without their origin.
        return True
    series_name = model.local_forecaster.spec.follow.removeprefix("lake:")
    return inputs.run_id == model.version.run_id and series_name in inputs.revisions


def _list_revision_notes(model: LoadedModel, inputs: OnlineInputs) -> list[Note]:
    changed_series = [
        f"lake:{name}" for name, revision in model.lake_revisions.items() if revision > inputs.revisions.get(name, 0)
    ]
    if not changed_series:
        return []
    message = (
        "This forecast may be out of date: the live step has not read the latest write to "
        f"{', '.join(changed_series)}. If this persists, see `tidecast status`."
    )
    return [Note("inputs_outdated", len(changed_series), message)]


def _list_version_notes(model: LoadedModel) -> list[Note]:
    champion = model.state.champion
    if not champion or champion == model.version:
        return []
    message = (
        f"The champion is version {champion.number}, which is not loaded yet. If this persists, see `tidecast status`."
    )
    return [Note("champion_not_loaded", 0, message)]


def _encode_response(
    model: LoadedModel, prediction: Prediction, backend_fields: dict[str, str], input_notes: list[Note]
) -> bytes:
    document = {"forecasts": to_json_rows(model.local_forecaster.to_columns(prediction)), **backend_fields}
    notes = [*input_notes, *_list_version_notes(model)]
    if notes:
        document["notes"] = get_messages(notes)
    return msgspec.json.encode(document)
