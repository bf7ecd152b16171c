from member_fitting import QUICK_NETWORK_SETTINGS, fit_first_fold, measure_export_error


def test_decomposition_gives_one_branch_per_mode():
    settings = QUICK_NETWORK_SETTINGS | {"features": ["modes"]}
    decomposition = {"method": "wavelet", "window": 32, "modes": 2}
    fitted, dataset = fit_first_fold("lstm_attention", settings, decompose=decomposition)
    assert [branch.columns.tolist() for branch in fitted.module.network.branches] == [[0], [1], [2]]
    assert measure_export_error(fitted, dataset.inputs[:9]) < 1e-4
    deviations = fitted.explain(dataset.inputs.to_batch())["spread of each mode's forecast"]
    assert list(deviations.index) == ["modes.0", "modes.1", "modes.residual"]
