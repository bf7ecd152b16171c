import pytest
from support import expect_error

from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.training.fitting import MemberError, attribute_errors_to_member


@pytest.mark.parametrize(
    ("cause", "expected_code", "is_deterministic"),
    [
        (FloatingPointError("the loss was nan"), "member_diverged", True),
        (InputError("invalid batch", code="batch_too_small"), "batch_too_small", True),
        (RuntimeError("connection reset"), "member_failed", False),
    ],
)
def test_error_in_a_member_is_converted_and_names_the_member(cause, expected_code, is_deterministic):
    with expect_error(expected_code, MemberError) as error, attribute_errors_to_member("lstm"):
        raise cause
    assert "lstm" in str(error.value)
    assert str(cause) in str(error.value)
    assert error.value.is_deterministic == is_deterministic


def test_service_outage_is_not_attributed_to_the_member():
    outage = ServiceUnavailableError("the object store did not answer")
    with pytest.raises(ServiceUnavailableError) as error, attribute_errors_to_member("lstm"):
        raise outage
    assert error.value is outage
