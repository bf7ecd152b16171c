"""Fitting one learner in this process: once for each fold, and once on all rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from tidecast.core.errors import InputError, ServiceUnavailableError, TidecastError
from tidecast.features.inputs import Inputs
from tidecast.models.member import Fitted
from tidecast.models.worker_group import get_worker_group
from tidecast.training.dataset import Dataset
from tidecast.training.trained_member import PARITY_ROW_COUNT, MemberExport, TrainedMember

FitCallback = Callable[[], None]  # Called after each fit, to report progress.


class MemberError(InputError):
    """A member could not be fitted, evaluated or exported. Training stops: no other member is substituted."""

    code = "member_failed"

    @property
    def is_deterministic(self) -> bool:
        """Whether a retry is known to fail too: the member diverged, or it rejected its settings or data."""
        return self.code != MemberError.code


def ignore_fit() -> None:
    """The default `FitCallback`, which reports nothing."""


@contextmanager
def attribute_errors_to_member(name: str) -> Iterator[None]:
    """Convert an exception in the block to a `MemberError` that names the member.

    The code is `member_diverged` for a `FloatingPointError`, the original code for a `TidecastError`, and otherwise
    `member_failed`. A `ServiceUnavailableError` is not the member's fault, and is raised unchanged.
    """
    try:
        yield
    except ServiceUnavailableError:
        raise
    except FloatingPointError as error:
        message = f"Member {name} diverged: {error}. Check the data, or lower the member's `rate`."
        raise MemberError(message, code="member_diverged") from error
    except TidecastError as error:
        raise MemberError(f"Member {name}: {error}", code=error.code) from error
    except Exception as error:
        raise MemberError(f"Member {name} failed: {error!r}") from error


def fit_member(dataset: Dataset, name: str, after_fit: FitCallback = ignore_fit) -> TrainedMember:
    """Fit a learner on every fold and on all rows, and export the final fit. `spec.workers` is ignored.

    Raises
    ------
    MemberError
        If a fit or the export fails.
    """
    out_of_fold = predict_out_of_fold(dataset, name, after_fit)
    export = export_member(dataset, name, fit_final_model(dataset, name))
    after_fit()
    return TrainedMember(name, out_of_fold, export)


def predict_out_of_fold(dataset: Dataset, name: str, after_fit: FitCallback = ignore_fit) -> np.ndarray:
    """Predict each fold's test rows with a fit on that fold's training rows.

    Returns
    -------
    numpy.ndarray
        Shape (test rows, horizons), or (test rows, horizons, 8) for a point and seven quantiles, in target units.
    """
    member = dataset.create_member(name)
    fold_outputs = []
    for fold in dataset.test_folds:
        with attribute_errors_to_member(name):
            fitted = member.fit(dataset.get_training_data(fold))
            fold_outputs.append(_predict_across_workers(fitted, dataset.inputs[fold.test_rows]))
        del fitted  # Release this fold's model before the next is fitted.
        after_fit()
    return np.concatenate(fold_outputs)


def fit_final_model(dataset: Dataset, name: str) -> Fitted:
    """Fit a learner on the final fold, whose training rows extend to the last row."""
    member = dataset.create_member(name)
    with attribute_errors_to_member(name):
        return member.fit(dataset.get_training_data(dataset.folds[-1]))


def export_member(dataset: Dataset, name: str, fitted: Fitted) -> MemberExport:
    """Export a final fit, after checking that its outputs on the newest rows are finite."""
    with attribute_errors_to_member(name):
        predict_in_batches(fitted, dataset.inputs[-PARITY_ROW_COUNT:])
        return MemberExport.from_fitted(fitted, dataset.inputs)


def predict_in_batches(fitted: Fitted, inputs: Inputs) -> np.ndarray:
    """Predict every row of `inputs`, in batches of bounded memory.

    Raises
    ------
    FloatingPointError
        If an output is NaN or infinite.
    """
    outputs = np.concatenate([fitted.predict(batch) for batch in inputs.iter_batches()])
    if not np.isfinite(outputs).all():
        raise FloatingPointError("its outputs are not finite")
    return outputs


def _predict_across_workers(fitted: Fitted, inputs: Inputs) -> np.ndarray:
    """Predict one shard of the rows on each worker, and return the outputs of all rows to every worker."""
    group = get_worker_group()
    if not 1 < group.size <= len(inputs):
        return predict_in_batches(fitted, inputs)
    shard = group.get_shard(len(inputs))
    shard_outputs = predict_in_batches(fitted, inputs[shard])
    outputs = np.zeros((len(inputs), *shard_outputs.shape[1:]), shard_outputs.dtype)
    outputs[shard] = shard_outputs
    return group.sum_across_workers(outputs)
