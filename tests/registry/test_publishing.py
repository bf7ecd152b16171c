"""Counting the candidates and trials behind a version."""

import pytest

from tidecast.registry.publishing import count_candidates, count_trials
from tidecast.spec import Spec

TUNED_SPEC = Spec(name="m", members="ridge", tuning={"trials": 30, "until": "2024-01-01T00:00:00Z"})
SEARCH_TAGS = {"tidecast.recipe": TUNED_SPEC.recipe, "tidecast.search": "30 trials to 2024-01-01T00:00:00+00:00"}


@pytest.mark.usefixtures("registry_home")
@pytest.mark.parametrize("trial_tags", [{}, {"tidecast.search_trials": "30"}], ids=["released", "current"])
def test_a_search_counts_once_with_or_without_its_trial_count_tag(workspace, trial_tags):
    registry = workspace.registry
    with registry.open_client() as client:
        client.create_registered_model("m", tags={"tidecast.applied": "0"})
        client.create_model_version("m", "baseline")
        client.create_model_version("m", "tuned", tags=SEARCH_TAGS | trial_tags)

    untuned_spec = Spec(name="m", members="xgboost")
    assert count_trials(registry, TUNED_SPEC) == 2 + 30
    assert count_trials(registry, untuned_spec) == 2 + 30
    assert count_candidates(registry, "m", TUNED_SPEC.recipe) == 1
    assert count_candidates(registry, "m", untuned_spec.recipe) == 2
