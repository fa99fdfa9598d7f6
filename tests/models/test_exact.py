"""Ill-conditioned problems, against exact rational arithmetic on the same floats in the file."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from reference.simulated import fit_command
from support import get_statistic, write_input


def convert_to_fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def invert_exactly(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, convert_to_fractions(np.eye(size))])
    for index in range(size):
        rows[index] /= rows[index, index]
        for other in set(range(size)) - {index}:
            rows[other] -= rows[other, index] * rows[index]
    return rows[:, size:]


def solve_exactly(y, x, weights=None):
    """The estimates, their classical standard errors, and the residual sum of squares."""
    weighted = x.T if weights is None else x.T * weights
    bread = invert_exactly(weighted @ x)
    estimates = bread @ (weighted @ y)
    squares = (y - x @ estimates) ** 2
    rss = sum(squares if weights is None else squares * weights)
    variances = np.diagonal(bread) * rss / (len(y) - len(bread))
    return estimates.astype(float), np.sqrt(variances.astype(float)), rss


def approx_relative(expected, tolerance):
    return pytest.approx(expected, rel=tolerance, abs=0)


def build_powers(rng):
    return np.linspace(2, 5, 40)[:, None] ** np.arange(1, 9)


def build_timestamps(rng):
    return np.column_stack([1.7e9 + np.arange(40.0), rng.normal(size=40)])


def build_nearly_collinear(rng):
    return rng.normal(size=(40, 1)) + 1e-8 * rng.normal(size=(40, 3))


def build_hilbert(rng):
    return 1 / (np.arange(40)[:, None] + np.arange(1.0, 8))


def build_mixed_units(rng):
    return (100 + rng.normal(size=(40, 4))) * [1e-40, 1e-7, 1e12, 1e40]


def save_problem(design, noise):
    rng = np.random.default_rng(0)
    x = design(rng)
    y = 1 + (x / np.abs(x).max(axis=0)).sum(axis=1) + noise * rng.normal(size=len(x))
    data = pd.DataFrame(x).add_prefix("x")
    formula = f"y ~ {' + '.join(data)}"
    # Square roots of these weights are exact, so the weighted problem is the one in the file.
    data = data.assign(y=y, w=4.0 ** rng.integers(-3, 4, len(x)), g=np.arange(len(x)) % 4)
    write_input(data)
    return (
        formula,
        convert_to_fractions(y),
        convert_to_fractions(np.column_stack([np.ones(len(x)), x])),
        data,
    )


@pytest.mark.parametrize("noise", [1e-7, 1, 1e4])
@pytest.mark.parametrize("command", ["ols", "wls --weights w"])
@pytest.mark.parametrize(
    "design",
    [build_powers, build_timestamps, build_nearly_collinear, build_hilbert, build_mixed_units],
)
def test_estimates_have_thirteen_digits(design, command, noise):
    formula, y, x, data = save_problem(design, noise)
    weights = convert_to_fractions(np.ones(len(y)) if command == "ols" else data.w)
    estimates, errors, rss = solve_exactly(y, x, weights)
    result = fit_command(f"{command} '{formula}'")
    assert get_statistic(result, "estimate") == approx_relative(estimates, 1e-13)
    assert result["fit"]["rss"] == approx_relative(float(rss), 1e-10)
    # Standard errors are not refined: they lose as many digits as the scaled condition number.
    assert get_statistic(result, "std_error") == approx_relative(errors, 1e-6)
    total, slopes = solve_exactly(y, x[:, :1], weights)[2], len(errors) - 1
    f = (total - rss) / slopes / (rss / (len(y) - len(errors)))
    assert result["fit"]["f"] == approx_relative(float(f), 1e-5)


def test_absorbing_keeps_precision_with_a_large_mean():
    formula, y, x, data = save_problem(build_timestamps, 1)
    estimates, errors, _ = solve_exactly(
        y, np.hstack([convert_to_fractions(np.eye(4)[data.g]), x[:, 1:]])
    )
    result = fit_command(f"ols '{formula} | g'")
    assert get_statistic(result, "estimate") == approx_relative(estimates[4:], 1e-12)
    assert get_statistic(result, "std_error") == approx_relative(errors[4:], 1e-12)


@pytest.mark.parametrize("pair", [(0, 3), (1, 2), (2, 3)])
def test_a_restriction_across_scales_keeps_precision(pair):
    formula, y, x, _ = save_problem(build_mixed_units, 1)
    first, second = 1 + pair[0], 1 + pair[1]
    x[:, first] += x[:, second]
    estimates, errors, _ = solve_exactly(y, np.delete(x, second, axis=1))
    result = fit_command(f"ols '{formula}' --restrict 'x{pair[0]} = x{pair[1]}'")
    for name, expected in (("estimate", estimates), ("std_error", errors)):
        assert get_statistic(result, name) == approx_relative(
            np.insert(expected, second, expected[first]), 1e-9
        )


def test_the_condition_number_of_orthogonal_columns_is_their_ratio():
    signs = np.array([1.0, -1, 1, -1])
    write_input({"y": [1, 2, 4, 3], "x": 1e-30 * signs})
    assert fit_command("ols 'y ~ x'")["diagnostics"]["condition_number"] == approx_relative(
        1e30, 1e-12
    )


@pytest.mark.parametrize("age", [20, 100, 150, 200, 230])
def test_a_standard_error_from_negligible_weights_is_accurate_or_null(age):
    step = np.arange(age + 10) >= 10
    noise = np.random.default_rng(0).normal(size=len(step))
    write_input({"y": step + noise, "step": 1 * step})
    y, x = (
        convert_to_fractions(step + noise),
        convert_to_fractions(np.column_stack([np.ones(len(step)), step])),
    )
    weights = convert_to_fractions(0.8 ** np.arange(len(y))[::-1])
    bread, meat = invert_exactly(x.T * weights @ x), x.T * weights**2 @ x
    variance = solve_exactly(y, x, weights)[2] / (sum(weights) - np.trace(bread @ meat))
    expected = float(variance * (bread @ meat @ bread)[1, 1]) ** 0.5
    result = fit_command("wls 'y ~ step' --decay 0.8")
    error = result["coefficients"]["step"]["std_error"]
    if age <= 100:
        assert error == approx_relative(expected, 1e-5)
    else:
        assert error is None
        assert "no standard error" in result["warnings"][0] and "decay" in result["warnings"][0]
