"""Optimized kernels agree with direct computation."""

import numpy as np
import pytest
import statsmodels.api as sm
from support import fit_json, get_statistic, run_failing, write_input

from regress_cli.io.csv import reader
from regress_cli.linalg import group_sums, qr


@pytest.mark.parametrize("separation", [1, 1e-1, 1e-2, 1e-4, 1e-8])
def test_factor_block_is_accurate_for_nearly_collinear_variables(separation):
    variables = np.random.default_rng(1).normal(size=(4, 20_000))
    variables[3] = variables[0] + separation * variables[3]
    difference = variables[3] - variables[0]  # the same span, with nothing to cancel
    expected = np.abs(np.diagonal(np.linalg.qr(np.vstack([variables[:3], difference]).T, mode="r")))
    actual = np.abs(np.diagonal(qr.factor_block(variables)))
    assert actual == pytest.approx(expected, rel=max(1e-12, 1e-15 / separation))


def test_tiled_cross_products_equal_the_matrix_product():
    variables = np.random.default_rng(2).integers(-9, 9, size=(601, 40)).astype(float)
    assert np.array_equal(qr.compute_cross_products(variables), variables @ variables.T)


def test_group_sums_are_independent_of_buffer_size(monkeypatch):
    monkeypatch.setattr(group_sums, "_MAX_BUFFERED_CELLS", 50)
    rng = np.random.default_rng(3)
    codes = np.sort(rng.integers(300, size=2000)) + rng.integers(40, size=2000)
    variables = rng.integers(-9, 9, size=(3, 2000)).astype(float)
    sums = group_sums.GroupSums()
    for start in range(0, 2000, 70):
        sums.add_partial_sums(
            group_sums.reduce_block(variables[:, start : start + 70], codes[start : start + 70])
        )
    assert np.array_equal(sums.get_sums(), variables @ (codes[:, None] == np.unique(codes)))


@pytest.mark.parametrize("last_value", ["1.234", "1.234,0", "1 234"])
def test_a_thousands_separator_in_a_later_block_is_not_a_decimal_point(monkeypatch, last_value):
    monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", 200)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 200)
    y, x = np.random.default_rng(4).normal(size=(2, 200)).round(2)
    x[-1] = 1234
    rows = [f"{a};{b}".replace(".", ",") + ";1.2.2020\n" for a, b in zip(y, x[:-1], strict=False)]
    text = "y;x;day\n" + "".join(rows) + f"{y[-1]}".replace(".", ",") + f";{last_value};1.2.2020\n"
    expected = sm.OLS(y, sm.add_constant(x)).fit().params
    assert get_statistic(fit_json("ols", "y ~ x", write_input(text)), "estimate") == pytest.approx(
        expected
    )


def test_no_variance_model_is_fitted_to_residuals_near_rounding():
    x, noise = np.random.default_rng(5).normal(size=(2, 200))
    file = write_input({"y": 1e12 + x + np.exp(x / 2) * noise, "x": x})
    assert "rounding" in run_failing(4, "gls", "y ~ x", file)
