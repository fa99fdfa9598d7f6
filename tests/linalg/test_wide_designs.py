"""Designs with many dummies, which are factored from sparse or pooled cross-products."""

import numpy as np
import pytest
import statsmodels.api as sm
from support import fit_json, get_statistic, write_input

from regress_cli.formula import sparse_rows

LEVEL_COUNT, ROW_COUNT = 140, 6000


@pytest.mark.parametrize(
    ("min_sparse_cells", "offset", "is_weighted"),
    [(0, 0, False), (0, 0, True), (0, 1e5, False), (np.inf, 0, True)],
    ids=["sparse", "sparse-weighted", "ill-conditioned", "dense"],
)
def test_many_dummies_match_statsmodels(monkeypatch, min_sparse_cells, offset, is_weighted):
    monkeypatch.setattr(sparse_rows, "_MIN_CELLS", min_sparse_cells)
    rng = np.random.default_rng(1)
    x, noise = rng.integers(-64, 64, size=(2, ROW_COUNT)) / 32
    codes, weights = rng.integers(LEVEL_COUNT, size=ROW_COUNT), rng.uniform(1, 2, ROW_COUNT)
    y = x + codes / 100 + noise
    file = write_input({"y": y, "x": x + offset, "c": codes, "w": weights})
    command = ("wls", "--weights", "w") if is_weighted else ("ols",)
    result = fit_json(*command, "y ~ C(c) + x", file, "--cov", "classical")
    design = np.column_stack([np.ones(ROW_COUNT), np.eye(LEVEL_COUNT)[codes, 1:], x])
    expected = sm.WLS(y, design, weights if is_weighted else 1).fit()
    # The offset changes only the intercept.
    assert get_statistic(result, "estimate")[1:] == pytest.approx(expected.params[1:], rel=1e-9)
    assert get_statistic(result, "std_error")[1:] == pytest.approx(expected.bse[1:], rel=1e-9)


@pytest.mark.parametrize("command", ["ols", "wls", "iv"])
@pytest.mark.parametrize(
    "options",
    ["--cov hc1", "--cov hac --lags 2", "--cluster g", "--cluster c", "--cluster g --cov cr3"],
)
def test_robust_errors_of_sparse_and_dense_designs_agree(monkeypatch, command, options):
    rng = np.random.default_rng(2)
    z, x, y = rng.normal(size=(3, 2000)).cumsum(axis=0)
    codes, clusters = np.arange(2000) % LEVEL_COUNT, rng.integers(30, size=2000)
    file = write_input({"y": y, "x": x, "z": z, "c": codes, "g": clusters, "w": 1 + z * z})
    formula = "y ~ C(c) + [x ~ z]" if command == "iv" else "y ~ C(c) + x"
    arguments = [command, formula, file, *options.split(), *["--weights", "w"] * (command == "wls")]
    expected = get_statistic(fit_json(*arguments), "std_error")
    monkeypatch.setattr(sparse_rows, "_MIN_CELLS", 0)
    actual = get_statistic(fit_json(*arguments), "std_error")
    assert actual == pytest.approx(expected, rel=1e-8, nan_ok=True)
