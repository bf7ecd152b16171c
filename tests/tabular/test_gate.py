"""The comparison of a tabular refit with the champion."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tidecast.tabular import gate


@pytest.mark.parametrize(
    ("row_count", "noise_scale", "expected_to_pass"), [(800, 3, False), (800, 0.3, True), (4000, 3, True)]
)
def test_refit_on_under_half_of_the_rows_must_beat_the_champion(monkeypatch, row_count, noise_scale, expected_to_pass):
    monkeypatch.setattr(gate, "is_same_method", lambda *_: True)
    actual, noise = np.random.default_rng(0).normal(size=(2, 8000))
    champion_predictions = pd.DataFrame({"as_of": np.arange(8000), "actual": actual, "prediction": actual + noise})
    predictions = champion_predictions.assign(prediction=actual + noise_scale * noise)[-row_count:]
    challenger, champion = (SimpleNamespace(data=SimpleNamespace(bars=count)) for count in (row_count, 8000))
    assert gate.compare_predictions(challenger, predictions, champion, champion_predictions).passed == expected_to_pass
