"""The choice between fitting a member in this process and on distributed workers."""

from tidecast.storage.context import Storage
from tidecast.training.dataset import Dataset
from tidecast.training.fitting import FitCallback, fit_member, ignore_fit
from tidecast.training.trained_member import TrainedMember


def train_member(storage: Storage, dataset: Dataset, name: str, after_fit: FitCallback = ignore_fit) -> TrainedMember:
    """Train a learner on `spec.workers` workers if it declares a distributed backend, and otherwise in this process.

    Parameters
    ----------
    after_fit
        Called once for each of `dataset.folds`.

    Raises
    ------
    MemberError
        If a fit or the export fails.
    """
    if dataset.spec.workers == 1 or dataset.create_member(name).distributed_backend is None:
        return fit_member(dataset, name, after_fit)

    from tidecast.training.distributed.launch import fit_member_on_workers

    trained_member = fit_member_on_workers(storage, dataset, name)
    for _ in dataset.folds:
        after_fit()
    return trained_member
