import numpy as np

from tidecast.drift.distribution import ReferenceDistribution

NAMES = ["stable", "shifted", "constant"]
WINDOW = 168


def sample_features(row_count, seed):
    values = np.random.default_rng(seed).normal(size=(len(NAMES), row_count)).astype(np.float32)
    values[NAMES.index("constant")] = 1
    return values


def test_tripled_variation_in_one_feature_is_detected_and_attributed():
    reference = ReferenceDistribution.fit(NAMES, sample_features(8760, seed=0), WINDOW)
    assert reference.names == ["stable", "shifted"]
    window = sample_features(WINDOW, seed=1)
    z_score, _ = reference.measure_drift(NAMES, window)
    assert z_score < 2

    window[NAMES.index("shifted")] *= 3
    z_score, divergences = reference.measure_drift(NAMES, window)
    assert z_score > 5
    assert reference.names[divergences.argmax()] == "shifted"


def test_constant_features_give_no_reference():
    assert ReferenceDistribution.fit(NAMES, np.ones((len(NAMES), 1000), np.float32), WINDOW) is None
