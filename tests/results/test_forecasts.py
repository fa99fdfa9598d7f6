"""Multi-step predictions, against statsmodels and against algebra. The data are simulated."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from statsmodels.tsa.api import VAR, AutoReg

import regress_cli as regress
from regress_cli.errors import UsageError
from tests.support import ROOT, read_sample, run_successfully, write_input


def simulate_series(row_count=80, seed=0):
    y, x = lfilter([1], [1, -0.9, 0.3], np.random.default_rng(seed).normal(size=(2, row_count)))
    return pd.DataFrame({"t": np.arange(1, row_count + 1), "y": 20 + y + x / 2, "x": x})


def get_estimates(result):
    return np.array([each.estimate for each in result.coefficients.values()])


def compute_variances(rows, df):
    """Those of the parameters and of the innovations, from the intervals' widths."""
    margins = rows[["conf_high", "pred_high"]].to_numpy().T - rows.fitted.to_numpy()
    mean, outcome = (margins / (stats.t(df) if df else stats.norm).ppf(0.975)) ** 2
    return mean, outcome - mean


def test_autoregression_matches_statsmodels_and_delta_method():
    data = simulate_series()
    result = regress.fit("ols", "y ~ lag(y) + lag(y, 3)", data, time="t")
    rows = result.predict(data, horizon=9).tail(9)
    reference = AutoReg(data.y, [1, 3]).fit()
    expected = reference.get_prediction(80, 88)
    by_parameters, by_innovations = compute_variances(rows, result.df_resid)
    assert rows.t.tolist() == list(range(81, 90))
    assert_allclose(rows.fitted, expected.predicted_mean)
    scale = result.nobs / result.df_resid
    assert_allclose(by_innovations, expected.var_pred_mean * scale, rtol=1e-6)
    paths = [
        [reference.model.predict(reference.params + step, 80, 88) for step in sign * np.eye(3)]
        for sign in (1e-6, -1e-6)
    ]
    gradients = np.subtract(*paths) / 2e-6
    covariance = np.array(result.covariance.matrix)
    assert_allclose(by_parameters, (covariance @ gradients * gradients).sum(axis=0), rtol=1e-5)


def test_system_matches_vector_autoregression():
    data, terms = simulate_series(), "lag(y) + lag(x) + lag(y, 2) + lag(x, 2)"
    reference, history = VAR(data[["y", "x"]]).fit(2), data[["y", "x"]].to_numpy()
    rows = regress.fit("sur", f"y, x ~ {terms}", data, time="t").predict(data, horizon=5).tail(5)
    assert_allclose(rows[["fitted_y", "fitted_x"]], reference.forecast(history, 5))
    variances = compute_variances(rows.filter(like="_y").rename(columns=lambda n: n[:-2]), None)[1]
    expected = reference.mse(5)[:, 0, 0]
    assert_allclose(variances / variances[0], expected / expected[0], rtol=1e-6)
    separate = regress.fit("ols", f"y, x ~ {terms}", data, time="t").predict(data, horizon=5)
    assert_allclose(separate.fitted_y.tail(5), rows.fitted_y)
    assert separate.pred_low_y.tail(5).isna().tolist() == [False, True, True, True, True]
    assert "sur" in separate.attrs["warnings"][0]


@pytest.mark.parametrize(
    "response", ["log(y)", "diff(y)", "diff(log(y))", "y - x", "100 * pct_change(y)", "growth"]
)
def test_transformed_response_matches_precomputed_column(response):
    data = simulate_series()
    y, growth = data.y, np.log(data.y).diff()
    columns = {"log(y)": np.log(y), "diff(y)": y.diff(), "y - x": y - data.x}
    columns["100 * pct_change(y)"] = 100 * y.pct_change()
    data["z"] = columns.get(response, growth)
    options = {"time": "t", "define": ["growth = diff(log(y))"]}
    actual, expected = (
        regress.fit("ols", f"{name} ~ lag({name}) + trend()", data, **options).predict(
            data, horizon=4
        )
        for name in (response, "z")
    )
    assert_allclose(actual.iloc[-4:, -5:], expected.iloc[-4:, -5:], rtol=1e-6, equal_nan=False)


def test_level_is_recovered_for_nonlinear_terms():
    data = simulate_series()
    result = regress.fit("ols", "diff(log(y)) ~ lag(y) + I(lag(y, 2) ** 2)", data, time="t")
    levels, expected = data.y.tolist(), []
    for _ in range(4):
        expected.append(get_estimates(result) @ [1, levels[-1], levels[-2] ** 2])
        levels.append(levels[-1] * np.exp(expected[-1]))
    assert_allclose(result.predict(data, horizon=4).fitted.tail(4), expected)


def test_period_without_row_is_a_gap():
    result = regress.fit("ols", "y ~ lag(y)", simulate_series(), time="t")
    rows = result.predict(pd.DataFrame({"t": [1, 2, 3, 5, 6], "y": [20] + [np.nan] * 4}))
    assert rows.fitted.notna().tolist() == [False, True, True, False, False]
    assert "no forecast for 2 rows" in rows.attrs["warnings"][0]


def test_ar_error_decays_across_gaps():
    result = regress.fit("gls", "y ~ x", simulate_series(), time="t", errors="ar1")
    new = pd.DataFrame({"t": [1, 2, 3, 6], "y": [25] + [np.nan] * 3, "x": [1, 2, np.nan, 3]})
    (intercept, slope), [rho], steps = get_estimates(result), result.errors.rho, np.array([1, 5])
    rows, residual = result.predict(new).iloc[[1, 3]], 25 - intercept - slope
    assert_allclose(rows.fitted, intercept + slope * rows.x + rho**steps * residual)
    by_parameters, by_innovations = compute_variances(rows, result.df_resid)
    expected = result.fit["sigma"] ** 2 * (1 - rho ** (2 * steps)) / (1 - rho**2)
    assert_allclose(by_innovations, expected, rtol=1e-6)
    gradients = np.array([1 - rho**steps, rows.x - rho**steps])
    expected = (np.array(result.covariance.matrix) @ gradients * gradients).sum(axis=0)
    expected += (steps * rho ** (steps - 1) * residual) ** 2 * (1 - rho**2) / result.nobs
    assert_allclose(by_parameters, expected, rtol=1e-6)


def test_ar_errors_without_response_column_warn():
    data = simulate_series()
    result = regress.fit("gls", "y ~ x", data, time="t", errors="ar1")
    rows = result.predict(data[["x"]])
    assert_allclose(rows.fitted, np.polyval(get_estimates(result)[::-1], data.x))
    assert "not carried forward" in rows.attrs["warnings"][0]


def test_result_saved_without_response_forecasts():
    result = regress.load_result(ROOT / "tests/saved/ar1.json")
    rows = result.predict(pd.DataFrame({"infl": [9, np.nan], "unemp": [0, 0]}))
    intercept = get_estimates(result)[0]
    assert rows.fitted[1] == pytest.approx(intercept + result.errors.rho[0] * (9 - intercept))
    assert compute_variances(rows, result.df_resid)[1][1] == pytest.approx(result.fit["sigma"] ** 2)


@pytest.mark.parametrize("option", ["panel", "by"])
def test_series_are_forecast_independently_of_row_order(option):
    parts = [simulate_series(40 + seed, seed).assign(unit=f"u{seed}") for seed in range(3)]
    data = pd.concat(parts).sample(frac=1, random_state=0)
    result = regress.fit("gls", "y ~ lag(y, 3)", data, time="t", errors="ar2", **{option: "unit"})
    expected = pd.concat(result.predict(part, horizon=5).tail(5) for part in parts)
    actual = result.predict(pl.from_pandas(data), horizon=5).tail(15)
    assert actual.unit.tolist() == expected.unit.tolist()
    assert_allclose(actual.iloc[:, -5:], expected.iloc[:, -5:], equal_nan=False)


@pytest.mark.parametrize(
    ("frequency", "spelling"),
    [
        ("ME", "%Y-%m-%d"),
        ("BME", "%d/%m/%Y"),
        ("MS", "%b %Y"),
        ("MS", "%Y%m"),
        ("QS", "%Y-%m-%d"),
        ("B", "%-m/%-d/%Y"),
        ("D", "%Y%m%d"),
        ("W-FRI", "%d%b%Y"),
        ("h", "%Y-%m-%d %H:%M"),
        ("YS", "%Y"),
    ],
)
def test_horizon_continues_time_labels(frequency, spelling):
    labels = pd.date_range("2001-01-01", periods=94, freq=frequency).strftime(spelling)
    path = write_input(simulate_series().assign(t=labels[:80]))
    run_successfully("ols", "y ~ lag(y) + trend()", path, "--time", "t", "-o", "model.json")
    output = run_successfully("predict", "model.json", path, "--horizon", 14)
    rows = pd.read_csv(io.StringIO(output), dtype={"t": str})
    assert rows.t.tolist() == labels.tolist()
    assert rows.fitted[1:].notna().all()


def test_blank_dated_rows_equal_horizon_and_holidays_are_skipped():
    dates = pd.bdate_range("2020-01-01", periods=83)
    data = simulate_series().assign(t=dates[:80]).drop(columns="x")
    data.loc[78, "y"] = np.nan
    result = regress.fit("ols", "y ~ lag(y, 2) + C(weekday(t))", data, time="t")
    extended = result.predict(data, horizon=3)
    assert extended.t.tolist() == dates.tolist()
    assert extended.fitted.tail(5).isna().tolist() == [True, False, False, False, False]
    assert_allclose(result.predict(extended[["t", "y"]]).fitted, extended.fitted)


def test_horizon_without_time_and_with_future_regressors():
    data = simulate_series()
    assert (
        len(regress.fit("ols", "y ~ lag(y)", data).predict(data, horizon=3).fitted.dropna()) == 82
    )
    result = regress.fit("ols", "y ~ lag(y) + lag(x, 2)", data, time="t")
    assert result.predict(data, horizon=2).fitted.tail(2).notna().all()
    with pytest.raises(UsageError, match=r"future values of .?x"):
        result.predict(data, horizon=3)


def test_fan_chart_labels_forecast(tmp_path):
    data, path = read_sample("macro"), tmp_path / "fan.svg"
    result = regress.fit("ols", "unemp ~ lag(unemp) + C(quarter)", data, time="year,quarter")
    rows = result.predict(data, horizon=2, plot=path).tail(2)
    assert rows[["year", "quarter"]].to_numpy().tolist() == [[2009, 4], [2010, 1]]
    assert rows.fitted.notna().all()
    assert "<!-- forecast -->" in path.read_text()
