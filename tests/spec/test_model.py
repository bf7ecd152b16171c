import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import expect_error

from tidecast.core.errors import InputError, TidecastError
from tidecast.spec import STARTER_SPEC_PATH, Spec, list_presets
from tidecast.workflows.planning import plan_spec

# Stored versions carry these hashes, and the gate treats an equal hash as a refit.
RELEASED_PRESET_RECIPES = {
    "ade_tft": "309e4a30d78d5daf",
    "drw": "33291f1468634d03",
    "emd_lstm": "595490823f00023e",
    "hs_transtcn": "ef83b69bd01fa895",
    "taesn": "1804188bda77678e",
    "vmd_lstm": "e7d142a960a8daea",
    "wavelet_lstm": "909c5dfa6fe977d6",
}


def test_save_and_load_round_trip(tmp_path):
    spec = Spec.from_yaml("horizons: 24, 1\nmembers: [ridge, xgboost: {depth: 3}]\nfolds: {borders: [2024-01-01]}")
    spec.save(tmp_path / "spec.yaml")
    assert Spec.load(tmp_path / "spec.yaml") == spec
    assert spec.horizons == (1, 24)
    assert spec.members[1].settings == {"depth": 3}


def test_recipe_depends_on_the_method_and_not_on_the_task():
    spec = Spec()
    assert spec.with_overrides(name="other", horizons=[5], costs={"fee": 0}).recipe == spec.recipe
    variants = [spec, spec.with_overrides(seed=1), spec.with_overrides(folds={"window": 500})]
    assert len({variant.recipe for variant in variants}) == 3


def test_recipe_hashes_equal_the_released_ones():
    assert {name: Spec.from_preset(name).recipe for name in list_presets()} == RELEASED_PRESET_RECIPES
    assert Spec().recipe == "24b13682d22d8cee"
    exogenous_series = {"name": "btc", "source": "lake:btc", "delay": "60m", "kind": "price"}
    assert Spec.parse({"outside": [exogenous_series], "folds": {"window": 500}}).recipe == "e9c945f60f1b0521"


def test_starter_spec_has_default_values_after_its_first_three_keys():
    starter = Spec.load(STARTER_SPEC_PATH)
    assert starter == Spec(name=starter.name, source=starter.source, horizons=starter.horizons)


@pytest.mark.parametrize(
    ("text", "code", "named_values"),
    [
        pytest.param("horizon: 1", "unknown_name", ["'horizon'", "horizons"], id="unknown key"),
        pytest.param("folds: {count: 0}", "invalid_setting", ["folds.count"], id="out of range"),
        pytest.param("members: [ridge, ridge]", "invalid_setting", ["ridge, ridge"], id="duplicate member"),
        pytest.param("blend: best", "invalid_setting", ["'drw', 'mean'"], id="unknown blend"),
        pytest.param("purge: 5", "invalid_setting", ["purge", "target"], id="purge without target"),
        pytest.param("{target: y, blend: stack}", "invalid_setting", ["target", "stack"], id="target with stack"),
        pytest.param("- 1", "invalid_setting", [], id="not a mapping"),
        pytest.param("a: [", "invalid_yaml", [], id="unclosed list"),
        pytest.param("[" * 5000, "yaml_too_deep", ["32"], id="deep nesting"),
        pytest.param("a: &a 1\nb: [" + "*a," * 30 + "]", "yaml_too_many_aliases", ["24"], id="many aliases"),
        pytest.param("#" * 300_000, "yaml_too_large", ["256 KiB"], id="large file"),
    ],
)
def test_invalid_spec_raises_an_input_error_that_names_the_value(text, code, named_values):
    with expect_error(code, InputError) as error:
        Spec.from_yaml(text)
    for value in named_values:
        assert value in str(error.value)


SPEC_TOKENS = st.sampled_from(
    ["name", "source", "method", "count", "start", "since", "delay", "ridge", "emd", "lake:a", "1h"]
)
YAML_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.text(max_size=5) | SPEC_TOKENS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(SPEC_TOKENS | st.integers(), inner, max_size=3),
    max_leaves=4,
)


def test_any_value_gives_a_serializable_spec_or_a_user_error(workspace):
    @settings(max_examples=200)
    @given(st.sampled_from(list(Spec.model_fields)), YAML_VALUES)
    def check_value(key, value):
        try:
            spec = plan_spec(workspace, None, None, Spec.parse({key: value}), None, {})
        except (TidecastError, OSError):
            return
        assert Spec.model_validate_json(spec.model_dump_json()) == spec

    check_value()
