"""Every window equals a separate fit of its rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression
from support import (
    fit_csv,
    fit_json,
    fit_json_lines,
    get_statistic,
    read_sample,
    run_cli,
    run_failing,
    write_input,
)

from regress_cli.solvers import sliding_windows

TERMS = ["Intercept", "x", "z"]


def simulate_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, row_count))
    weights = {"w": rng.uniform(0.2, 3, row_count), "n": rng.integers(1, 4, row_count)}
    return pd.DataFrame({"y": 1 + 2 * x - z + noise, "x": x, "z": z, **weights})


def get_error_columns(terms):
    return [f"se_{term}" for term in terms]


def fit_windows(data, *options, formula="y ~ x + z"):
    weighted = {"--weights", "--decay", "--halflife"} & set(options)
    return fit_csv("wls" if weighted else "ols", formula, write_input(data), *options)


def slice_windows(data, actual, length):
    return [data.iloc[max(row - length, 0) : row] for row in actual.row]


def solve_by_pseudoinverse(rows, decay=1.0, precision=1.0):
    """Coefficients, then the errors s²A⁻¹BA⁻¹, which without decay are the classical ones."""
    decay_weights = decay ** np.arange(len(rows))[::-1]
    roots = np.sqrt(decay_weights * np.asarray(precision))
    x = np.c_[np.ones(len(rows)), rows.x, rows.z] * roots[:, None]
    y = rows.y.to_numpy() * roots
    pseudoinverse = np.linalg.pinv(x)
    coefficients = pseudoinverse @ y
    trace = np.einsum("ij,ji,i", x, pseudoinverse, decay_weights)
    variance = np.square(y - x @ coefficients).sum() / (decay_weights.sum() - trace)
    return np.r_[coefficients, np.sqrt(variance * (np.square(pseudoinverse) @ decay_weights))]


def assert_windows(actual, expected, rtol=1e-8):
    assert_allclose(actual[TERMS + get_error_columns(TERMS)], expected, rtol=rtol, atol=1e-11)


@pytest.mark.parametrize("length", [*range(2, 71), 97, 127, 250, 256, 331])
def test_windows_of_every_length(length):
    data = simulate_data(2 * length + 45, length)
    decay = 0.97 if length % 3 == 0 else 1.0
    options = ("--window", length, "--min-rows", 1, *(("--decay", decay) if decay < 1 else ()))
    actual = fit_windows(data, *options, formula="y ~ 0 + x")
    ages = np.subtract.outer(data.index.to_numpy(), data.index.to_numpy())
    weights = ((ages >= 0) & (ages < length)) * decay ** np.abs(ages)
    assert_allclose(actual.x, weights @ (data.x * data.y) / (weights @ data.x**2), rtol=1e-9)
    assert_allclose(actual.nobs, (weights > 0).sum(axis=1))


@pytest.mark.parametrize("span", [("--window", 7), ("--window", 211), ("--expanding",)])
def test_windows_across_batches_of_tiles(span, monkeypatch):
    monkeypatch.setattr(sliding_windows, "TILES_AT_A_TIME", 3)
    data = simulate_data(450)
    actual = fit_windows(data, *span, "--min-rows", 6, "--decay", 0.99)
    windows = slice_windows(data, actual, span[1] if span[1:] else 450)
    assert_windows(actual, [solve_by_pseudoinverse(rows, 0.99) for rows in windows])


def test_rolling_wls_agrees_with_four_independent_methods():
    data, weights = read_sample("fund").head(70), 0.8 ** np.arange(30)[::-1]
    actual = fit_windows(data, "--decay", 0.8, "--window", 30, formula="fund ~ stocks + bonds")
    assert list(actual.row) == list(range(30, 71))
    estimates = actual[["Intercept", "stocks", "bonds"]].to_numpy()
    for rows, actual_row in zip(slice_windows(data, actual, 30), estimates, strict=True):
        x, y = np.c_[np.ones(30), rows.stocks, rows.bonds], rows.fund.to_numpy()
        sklearn_fit = LinearRegression().fit(x[:, 1:], y, sample_weight=weights)
        optimum = minimize(
            lambda b, x=x, y=y: weights @ (y - x @ b) ** 2,
            np.zeros(3),
            jac=lambda b, x=x, y=y: -2 * (weights * (y - x @ b)) @ x,
            method="BFGS",
            options={"gtol": 1e-12},
        )
        for expected in (
            np.linalg.solve(x.T * weights @ x, x.T * weights @ y),
            sm.WLS(y, x, weights).fit().params,
            np.r_[sklearn_fit.intercept_, sklearn_fit.coef_],
            optimum.x,
        ):
            assert_allclose(actual_row, expected, rtol=0, atol=5e-9)


@pytest.mark.parametrize("cov", ["classical", "hc0", "hc1", "hc2", "hc3"])
@pytest.mark.parametrize("weighting", ["none", "precision", "frequency"])
@pytest.mark.parametrize("intercept", [True, False])
def test_standard_errors_and_fit_match_statsmodels(cov, weighting, intercept):
    data, terms = simulate_data(50) + np.array([5, 3, -4, 0, 0]), TERMS[not intercept :]
    options = {
        "none": (),
        "precision": ("--weights", "w"),
        "frequency": ("--weights", "n", "--weight-type", "frequency"),
    }[weighting]
    formula = f"y ~ {int(intercept)} + x + z"
    actual = fit_windows(
        data, "--window", 37, "--min-rows", 25, "--cov", cov, *options, formula=formula
    )
    expected = []
    for rows in slice_windows(data, actual, 37):
        rows = rows.loc[rows.index.repeat(rows.n.astype(int))] if weighting == "frequency" else rows
        x = sm.add_constant(rows[["x", "z"]].to_numpy())[:, not intercept :]
        model = sm.WLS(rows.y.to_numpy(), x, rows.w if weighting == "precision" else 1.0)
        refit = model.fit(cov_type="nonrobust" if cov == "classical" else cov)
        expected.append([refit.nobs, refit.rsquared, refit.scale**0.5, *refit.params, *refit.bse])
    assert list(actual.columns) == ["row", "nobs", "r2", "sigma", *terms, *get_error_columns(terms)]
    assert_allclose(actual.iloc[:, 1:], expected, rtol=1e-8)


@pytest.mark.parametrize("span", [("--window", 9), ("--window", 101), ("--expanding",)])
def test_decay_with_precision_weights(span):
    data = simulate_data(230)
    actual = fit_windows(data, *span, "--min-rows", 6, "--halflife", 12, "--weights", "w")
    windows = slice_windows(data, actual, span[1] if span[1:] else 230)
    assert_windows(
        actual, [solve_by_pseudoinverse(rows, 0.5 ** (1 / 12), rows.w) for rows in windows]
    )


@pytest.mark.parametrize("cov", ["classical", "hc0", "hc1", "hc2", "hc3"])
def test_the_last_window_is_the_fit_of_its_rows(cov):
    data, options = simulate_data(90), ("--decay", 0.9, "--cov", cov)
    full_fit = fit_json("wls", "y ~ x + z", write_input(data.tail(40), "tail.csv"), *options)
    expected = [40, full_fit["fit"]["r2"], full_fit["fit"]["sigma"]]
    expected += [*get_statistic(full_fit, "estimate"), *get_statistic(full_fit, "std_error")]
    assert_allclose(fit_windows(data, "--window", 40, *options).iloc[-1, 1:], expected)
    assert_allclose(fit_windows(data, "--window", 40, "--last", *options), [[90, *expected]])


@pytest.mark.parametrize("name", ["y", "x"])
def test_an_outlier_does_not_affect_windows_that_exclude_it(name):
    data = simulate_data(200)
    data.loc[50, name] = 1e9
    actual = fit_windows(data, "--window", 45).query("row <= 50 or row > 95")
    assert_windows(
        actual,
        [solve_by_pseudoinverse(rows) for rows in slice_windows(data, actual, 45)],
        rtol=1e-11,
    )


def test_timestamps_as_a_regressor():
    data = simulate_data(150).assign(x=np.arange(150.0))
    actual = fit_windows(data.assign(x=data.x + 1.7e9), "--window", 10)
    expected = np.array([solve_by_pseudoinverse(rows) for rows in slice_windows(data, actual, 10)])
    assert_allclose(actual[["x", "z", "se_x", "se_z"]], expected[:, [1, 2, 4, 5]], rtol=1e-9)


@pytest.mark.parametrize("length", [3, 40])
def test_an_exact_fit_keeps_its_coefficients(length):
    data = simulate_data(100).eval("y = 3 + 2*x - z")
    actual = fit_windows(data, "--window", length)
    assert_allclose(actual[[*TERMS, "r2"]], [[3, 2, -1, 1]] * (101 - length))
    assert actual[get_error_columns(TERMS)].isna().all(axis=None)


@pytest.mark.parametrize("level", [0.0, 0.1, 1e6])
@pytest.mark.parametrize("cov", ["classical", "hc1"])
def test_a_regressor_that_is_constant_in_a_window_is_null(level, cov):
    data = simulate_data(130)
    data.loc[30:99, "x"] = level
    actual = fit_windows(data, "--window", 35, "--cov", cov)
    constant_windows = actual.query("65 <= row <= 100")
    assert list(actual.row[actual.x.isna()]) == list(constant_windows.row)
    for rows, (_, actual_row) in zip(
        slice_windows(data, constant_windows, 35), constant_windows.iterrows(), strict=True
    ):
        model = sm.OLS(rows.y.to_numpy(), sm.add_constant(rows.z.to_numpy()))
        refit = model.fit(cov_type="HC1" if cov == "hc1" else "nonrobust")
        assert_allclose(
            actual_row[["Intercept", "z", "se_Intercept", "se_z"]], [*refit.params, *refit.bse]
        )


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ g * x", "y ~ 0 + g + x"])
def test_a_window_encodes_only_the_categories_present(formula):
    data = simulate_data(64).assign(g=[*"abcd" * 4, *"bcd" * 8, *"acd" * 8])
    actual = fit_windows(data, "--window", 14, formula=formula)
    for rows, (_, actual_row) in zip(
        slice_windows(data, actual, 14), actual.iterrows(), strict=True
    ):
        if rows.g.value_counts().min() > 1:
            refit = smf.ols(formula, rows).fit()
            terms = list(refit.params.index)
            assert list(actual_row.dropna().index[4:]) == terms + get_error_columns(terms)
            assert_allclose(actual_row.dropna()[4:], [*refit.params, *refit.bse], rtol=1e-7)


def test_long_decay_neither_underflows_nor_drifts():
    data = simulate_data(20_000)
    actual = fit_windows(data, "--expanding", "--decay", 0.5)
    assert len(actual) == 19_997 and actual.notna().all(axis=None)
    actual = actual.iloc[::499]
    assert_windows(
        actual, [solve_by_pseudoinverse(rows, 0.5) for rows in slice_windows(data, actual, 200)]
    )


def test_a_regressor_with_negligible_decay_weight_is_null():
    data = simulate_data(3000)
    data.loc[100:, "x"] = 0.0
    actual = fit_windows(data, "--expanding", "--decay", 0.5).query("row > 400")
    assert actual.x.isna().all()
    for row in actual.row[::200]:
        rows = data.iloc[row - 200 : row]
        refit = sm.WLS(rows.y, sm.add_constant(rows.z), 0.5 ** np.arange(200)[::-1]).fit()
        assert_allclose(actual.set_index("row").loc[row, ["Intercept", "z"]], refit.params)


def test_a_step_with_vanishing_decay_weight_is_accurate_or_null():
    data = simulate_data(400).assign(step=np.arange(400) >= 100)
    actual = fit_windows(data, "--window", 250, "--decay", 0.8, formula="y ~ step")
    actual = actual.set_index("row")["step[T.True]"]
    expanding = fit_windows(data, "--expanding", "--decay", 0.8, formula="y ~ step")
    actual = pd.concat([expanding.set_index("row")["step[T.True]"].loc[101:249], actual.loc[:349]])
    assert actual.loc[:160].notna().all() and actual.loc[300:].isna().all()
    for row, actual_row in actual.dropna().items():
        before, after = (data.y[start:stop] for start, stop in ((0, 100), (100, row)))
        means = [np.average(y, weights=0.8 ** np.arange(len(y))[::-1]) for y in (before, after)]
        assert_allclose(actual_row, means[1] - means[0], atol=1e-3)


@pytest.mark.parametrize("option", ["--by", "--panel"])
@pytest.mark.parametrize("span", [("--window", 5), ("--window", 41), ("--expanding",)])
def test_windows_stay_within_their_series(option, span):
    lengths = {"a": 70, "b": 8, "c": 33, "d": 97}
    data = simulate_data(208).assign(
        unit=np.repeat(list(lengths), list(lengths.values())),
        t=np.concatenate([np.arange(length) for length in lengths.values()]),
    )
    data.loc[::11, "x"] = np.nan
    options = (*span, "--min-rows", 5, "--decay", 0.9, "--time", "t", option, "unit")
    actual = fit_windows(data.sample(frac=1, random_state=0), *options)
    usable, length = data.dropna(), span[1] if span[1:] else 208
    ends = usable[usable.groupby("unit").cumcount() >= 4]
    assert actual[["unit", "t"]].to_numpy().tolist() == ends[["unit", "t"]].to_numpy().tolist()
    windows = (
        usable[usable.unit == unit].loc[:index].tail(length) for index, unit in ends.unit.items()
    )
    assert_windows(actual, [solve_by_pseudoinverse(rows, 0.9) for rows in windows])
    last_windows = actual.groupby("unit").tail(1)
    assert_windows(
        fit_windows(data, *options, "--last"), last_windows[TERMS + get_error_columns(TERMS)]
    )


def test_several_responses_have_their_own_windows():
    data = simulate_data(30)
    data.loc[12, "w"] = np.nan
    actual = fit_windows(data, "--window", 8, formula="y, w ~ x + z")
    for name in ("y", "w"):
        usable = data.assign(y=data[name]).dropna(subset="y")
        equation_rows = actual[actual.equation == name]
        assert_windows(
            equation_rows,
            [solve_by_pseudoinverse(usable.loc[: row - 1].tail(8)) for row in equation_rows.row],
        )
        assert len(equation_rows) == len(usable) - 7


def test_each_group_learns_its_own_transforms():
    data = simulate_data(60).assign(g=np.repeat([*"abc"], 20))
    data.loc[20:39, "x"] = 1.0
    arguments = ("ols", "y ~ standardize(x)", write_input(data), "--by", "g", "--window", 20)
    process = run_cli(*arguments, "-o", "windows.csv")
    assert process.status == 0 and "constant" in process.err
    refit = [smf.ols("y ~ standardize(x)", data[data.g == g]).fit().params for g in "ac"]
    refit.insert(1, [data.y[20:40].mean(), np.nan])
    assert_allclose(pd.read_csv("windows.csv")[["Intercept", "standardize(x)"]], refit)


def test_a_group_without_a_window_is_named():
    write_input(simulate_data(30).assign(g=["long"] * 25 + ["short"] * 5))
    process = run_cli("ols", "y ~ x", "data.csv", "--by", "g", "--window", 10)
    assert (process.status, process.out.count("long"), process.out.count("short")) == (5, 16, 0)
    assert "short" in process.err
    assert "1 unit" in run_cli("ols", "y ~ x", "data.csv", "--panel", "g", "--window", 10).err
    assert "no window" in run_failing(4, "ols", "y ~ x", "data.csv", "--window", 31)


def test_json_lines_hold_the_same_windows():
    arguments = ("ols", "y ~ x", write_input(simulate_data(20)), "--window", 6)
    pd.testing.assert_frame_equal(pd.DataFrame(fit_json_lines(*arguments)), fit_csv(*arguments))


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_values_that_cannot_be_squared_are_rejected(scale):
    data = simulate_data(20)
    assert "rescale" in run_failing(
        4, "ols", "y ~ x", write_input(data.assign(y=data.y * scale)), "--window", 9
    )
