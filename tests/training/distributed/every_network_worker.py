"""The script of two workers, which asserts that each built-in network ends with the same weights on both."""

import numpy as np

from tidecast import Spec, read_bars
from tidecast.data.bars import Bars
from tidecast.models.members import BUILT_IN_MEMBERS, create_member
from tidecast.training.dataset import Dataset
from tidecast.training.distributed.process_group import WorkerEnvironment, join_process_group
from tidecast.training.fitting import fit_final_model, predict_in_batches


def main():
    bars = Bars.from_frame(read_bars("sim:bars=2000"))
    checked_names = []
    with join_process_group(WorkerEnvironment(), checkpoint_store=None) as group:
        assert group.size == 2
        for name in BUILT_IN_MEMBERS:
            spec = Spec(members=[name], ranges="garch", folds={"count": 1}, lookback=100, horizons=[1, 3])
            if create_member(spec, name).distributed_backend != "torch":
                continue
            dataset = Dataset.build(spec.with_overrides(members=[{name: {"max_steps": 4}}]), bars)
            outputs = predict_in_batches(fit_final_model(dataset, name), dataset.inputs[-16:])
            np.testing.assert_array_equal(group.sum_across_workers(outputs), 2 * outputs, name)
            checked_names.append(name)
    assert {"mlp", "lstm", "tft", "volatility"} <= set(checked_names)


if __name__ == "__main__":
    main()
