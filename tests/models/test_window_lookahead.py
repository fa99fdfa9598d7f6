"""No window depends on later rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import fit_csv, run_cli, run_failing, write_input

SCALED_FORMULAS = [
    "y ~ standardize(x)",
    "standardize(y) ~ 0 + standardize(x, ddof=1) + center(z)",
    "y ~ center(x) * center(z) + I(center(x) ** 2)",
    "y ~ np.abs(center(x))",
]
FIXED_SPLINE = "y ~ bs(x, knots=[5], degree=1, lower_bound=-100, upper_bound=100)"


def simulate_series(row_count, seed=0):
    rng = np.random.default_rng(seed)
    y, x, z = rng.normal(size=(3, row_count))
    days = pd.bdate_range("2020-01-01", periods=row_count)
    weights = rng.uniform(0.5, 2, row_count)
    return pd.DataFrame({"t": days, "y": y, "x": 5 + x, "z": z, "w": weights})


@pytest.mark.parametrize("formula", SCALED_FORMULAS)
@pytest.mark.parametrize("span", [("--window", 12), ("--expanding", "--min-rows", 12)])
@pytest.mark.parametrize("cov", ["classical", "hc1"])
def test_scalings_are_learned_in_each_window(formula, span, cov):
    data = simulate_series(20)
    actual = fit_csv("wls", formula, write_input(data), "--weights", "w", "--cov", cov, *span)
    assert list(actual.row) == list(range(12, 21))
    for _, window in actual.iterrows():
        stop = int(window.row)
        rows = data[stop - 12 if span[0] == "--window" else 0 : stop]
        cov_type = "nonrobust" if cov == "classical" else cov
        expected = smf.wls(formula, rows, weights=rows.w).fit(cov_type=cov_type)
        assert_allclose(window.iloc[4:], [*expected.params, *expected.bse], rtol=1e-8)


@settings(max_examples=40)
@given(
    formula=st.sampled_from([*SCALED_FORMULAS, FIXED_SPLINE, "diff(y) ~ lag(center(x), 2) + g"]),
    span=st.sampled_from([("--window", 14), ("--expanding", "--min-rows", 14)]),
    method=st.sampled_from([("ols",), ("wls", "--halflife", 6), ("ols", "--cov", "hc3")]),
    split_index=st.integers(20, 39),
    seed=st.integers(0, 1000),
)
def test_appending_rows_never_changes_an_earlier_window(formula, span, method, split_index, seed):
    data = simulate_series(40, seed).assign(g=[*"bc"] * 20)
    data.loc[split_index:, ["y", "x", "z"]] *= 7
    data.loc[split_index:, "g"] = "a"  # a new first level
    data.loc[split_index:, "t"] += pd.Timedelta(days=7 * (seed % 4))
    options = (*method[1:], *span, "--time", "t")
    expected = fit_csv(method[0], formula, write_input(data[:split_index]), *options)
    actual = fit_csv(method[0], formula, write_input(data), *options)[: len(expected)]
    assert len(expected) >= 4
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-7)


@pytest.mark.parametrize("term", ["bs(x, df=4)", "cr(x, knots=[5])", "C(g, Sum)"])
def test_a_transform_that_needs_later_rows_is_rejected(term):
    data = simulate_series(30).assign(g=[*"ab"] * 14 + ["c", "c"])
    assert term in run_failing(2, "ols", f"y ~ {term}", write_input(data), "--window", 10)


def test_a_function_that_is_undefined_after_scaling_is_rejected():
    message = run_failing(
        4, "ols", "y ~ log(center(x))", write_input(simulate_series(30)), "--window", 10
    )
    assert "undefined in some rows" in message


def test_strict_fails_on_a_formula_evaluation_warning():
    data = simulate_series(30).assign(g="north")
    actual = run_cli(
        "ols", "y ~ I((g == 'nort') + x)", write_input(data), "--window", 10, "--strict"
    )
    assert (actual.status, actual.out) == (3, "")
    assert "no row has g equal to 'nort'" in actual.err
