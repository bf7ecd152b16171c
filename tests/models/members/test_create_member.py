import pytest
from support import expect_error

from tidecast import Spec
from tidecast.core.errors import InputError
from tidecast.models.members import BUILT_IN_MEMBERS, create_member


def test_built_in_members_declare_their_capabilities():
    members = {name: create_member(Spec(members=[name], ranges="garch"), name) for name in BUILT_IN_MEMBERS}

    def select_names(predicate):
        return {name for name, member in members.items() if predicate(member)}

    range_models = {"arima_garch", "garch", "tft", "volatility"}
    single_process_members = {"arima", "arima_garch", "garch", "lightgbm", "random_walk", "ridge"}
    assert select_names(lambda member: member.gives_ranges) == range_models
    assert select_names(lambda member: member.is_baseline) == {"garch", "random_walk"}
    assert select_names(lambda member: not member.supports_tabular_data) == range_models | {"arima", "random_walk"}
    assert select_names(lambda member: member.distributed_backend == "xgboost") == {"xgboost"}
    assert select_names(lambda member: member.distributed_backend is None) == single_process_members


@pytest.mark.parametrize(
    ("spec_values", "name", "code"),
    [
        ({"members": ["ridg"]}, "ridg", "unknown_name"),
        ({"members": {"ridge": {"alhpa": 1}}}, "ridge", "unknown_name"),
        ({"members": {"ridge": {"alpha": -1}}}, "ridge", "invalid_setting"),
        ({"members": ["ridge"], "ranges": "ridge"}, "ridge", "member_has_no_quantiles"),
    ],
)
def test_invalid_member_is_rejected_by_name(spec_values, name, code):
    spec = Spec.parse(spec_values)
    with expect_error(code, InputError) as error:
        create_member(spec, name)
    assert name in str(error.value)
