"""Loss terms that ignore unknown targets."""

from torch import Tensor

from tidecast.spec import QUANTILES


def compute_masked_errors(output: Tensor, targets: Tensor) -> Tensor:
    """Return `targets - output`, with 0 where the target is NaN."""
    return (targets - output).masked_fill(targets.isnan(), 0)


def compute_quantile_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Return the mean pinball loss (Koenker and Bassett, 1978) of `quantiles` (..., 7) against `targets` (...)."""
    errors = compute_masked_errors(quantiles, targets.unsqueeze(-1))
    return (errors * (errors.new_tensor(QUANTILES) - (errors < 0).float())).mean()
