"""Calendar windows, steps, tests and forecasts, against a statsmodels fit of each window."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from tests.support import fit_csv, run_failing, write_input

OFFSETS = {
    "45d": pd.DateOffset(days=45),
    "13w": pd.DateOffset(weeks=13),
    "2m": pd.DateOffset(months=2),
    "1y": pd.DateOffset(years=1),
}


def simulate(dates, seed=0):
    y, x, z = np.random.default_rng(seed).normal(size=(3, len(dates)))
    return pd.DataFrame({"date": dates, "y": 5 + y + 0.3 * x, "x": x, "z": z})


def fit_window(rows, **options):
    return sm.OLS(rows.y, sm.add_constant(rows[["x", "z"]])).fit(**options)


def fit_windows(data, options, formula="y ~ x + z", command="ols"):
    return fit_csv(command, formula, write_input(data), "--time", "date", *options.split())


@pytest.mark.parametrize("span", OFFSETS)
@pytest.mark.parametrize("decay", [1, 0.97])
def test_a_calendar_window_holds_the_rows_within_its_span(span, decay):
    days = pd.bdate_range("2019-01-01", periods=700)
    is_present = np.random.default_rng(1).random(700) < np.where(np.arange(700) < 450, 0.95, 0.3)
    data = simulate(days[is_present & ((days < "2020-03") | (days > "2020-05"))])
    actual = fit_windows(data, f"--window {span} --decay {decay}", command="wls")
    expected = []
    for date in data.date[data.date - OFFSETS[span] >= data.date[0]]:
        rows = data[(data.date > date - OFFSETS[span]) & (data.date <= date)]
        roots = np.sqrt(decay ** np.arange(len(rows)))[::-1]
        design = np.column_stack([roots, rows.x * roots, rows.z * roots])
        if len(rows) > 3:
            expected.append([len(rows), np.linalg.lstsq(design, rows.y * roots)[0][1]])
    assert_allclose(actual[["nobs", "x"]], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("frequency", "span"), [("ME", "12m"), ("BME", "1y"), ("W", "12w"), ("QS", "3y")]
)
def test_a_span_of_regular_periods_is_that_many_rows(frequency, span):
    data = simulate(pd.date_range("2015", periods=70, freq=frequency))
    pd.testing.assert_frame_equal(
        fit_windows(data, f"--window {span}"), fit_windows(data, "--window 12")
    )


@pytest.mark.parametrize("lags", [3, None])
def test_month_end_windows_have_hac_errors_and_tests(lags):
    data = simulate(pd.bdate_range("2020-01-01", periods=300))
    options = "--window 3m --step month --cov hac --test x=0,z=0" + f" --lags {lags}" * bool(lags)
    actual = fit_windows(data, options)
    ends = data.date.groupby(data.date.dt.to_period("M")).max()[3:]
    assert list(actual.date) == list(ends.astype(str))
    for row, end in zip(actual.itertuples(), ends, strict=True):
        rows = data[(data.date > end - pd.DateOffset(months=3)) & (data.date <= end)]
        bandwidth = lags + 1 if lags else int(np.ceil(1.3 * len(rows) ** 0.5))
        ratio = 0 if lags else bandwidth / len(rows)
        fit = fit_window(
            rows, cov_type="HAC", cov_kwds={"maxlags": bandwidth - 1, "use_correction": True}
        )
        scale, df = 1 - ratio + ratio**2 / 3, 1.5 / ratio if ratio else len(rows) - 3
        expected = [
            fit.bse["x"] / scale**0.5,
            fit.fvalue * scale,
            stats.f.sf(fit.fvalue * scale, 2, df),
        ]
        assert_allclose([row.se_x, row.test_1, row.test_1_p_value], expected, rtol=1e-7)


def test_hac_in_a_window_counts_gaps_as_a_single_fit_does():
    data = simulate(np.flatnonzero(np.random.default_rng(2).random(90) < 0.7))
    actual = fit_windows(data, "--window 40 --cov hac --lags 4")
    expected = fit_windows(data.tail(40), "--cov hac --lags 4").set_index("term").std_error["x"]
    assert actual.se_x.iloc[-1] == pytest.approx(expected)


def test_responses_fitted_together_match_each_alone():
    data = simulate(range(120)).assign(w=lambda data: data.y.where(data.z < 1) ** 2)
    actual = fit_windows(data, "--window 30 --cov hac --test x=0", "y, w, z ~ x")
    for name, rows in actual.groupby("equation"):
        expected = fit_windows(data, "--window 30 --cov hac --test x=0", f"{name} ~ x")
        assert_allclose(rows.drop(columns="equation"), expected, rtol=1e-9)


@pytest.mark.parametrize("horizon", [0, 1, 5])
def test_forecasts_and_their_evaluation(horizon):
    data = simulate(range(100))
    formula, delay = f"lead(y, {horizon}) ~ x + z", max(horizon, 1)
    rows = data.assign(y=data.y.shift(-horizon)).dropna()
    windows = [rows[end - 29 : end + 1] for end in range(29, len(rows) - delay)]
    targets = rows[29 + delay :]
    coefficients = np.array([fit_window(window).params for window in windows])
    forecasts = (coefficients * sm.add_constant(targets[["x", "z"]])).sum(axis=1)
    actual = fit_windows(data, "--window 30 --forecast", formula)
    assert_allclose(actual.forecast, [np.nan] * delay + list(forecasts))
    assert_allclose(actual.actual, rows.y[29:])
    last = fit_windows(data, "--window 30 --forecast --last", formula)
    assert last.forecast.item() == pytest.approx(forecasts.iloc[-1])
    errors, mean_errors = targets.y - forecasts, targets.y - [window.y.mean() for window in windows]
    [fit] = fit_windows(data, "--window 30 --forecast --show fit", formula).itertuples()
    r_squared = 1 - (errors**2).sum() / (mean_errors**2).sum()
    assert_allclose([fit.nobs, fit.mae, fit.oos_r2], [len(errors), errors.abs().mean(), r_squared])
    if delay == 1:
        statistic = stats.ttest_1samp(mean_errors**2 - errors**2 + (mean_errors - errors) ** 2, 0)[
            0
        ]
        assert_allclose(
            [fit.clark_west, fit.clark_west_p_value], [statistic, stats.norm.sf(statistic)]
        )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("options", ["--window 20", "--window 6w --step week", "--expanding"])
def test_changing_later_values_changes_no_forecast(seed, options):
    dates = np.tile(pd.bdate_range("2020-01-01", periods=80), 2)
    data = simulate(dates, seed).assign(unit=np.repeat(["a", "b"], 80))
    cutoff, changed = data.date[45 + 4 * seed], data.copy()
    changed.loc[data.date > cutoff, ["y", "x", "z"]] += 3
    before, after = (
        fit_windows(each, f"{options} --forecast --panel unit", f"lead(y, {seed % 3}) ~ lag(y) + x")
        for each in (data, changed)
    )
    is_earlier = pd.to_datetime(before.date) <= cutoff
    assert before.forecast[is_earlier].notna().sum() > 2
    assert_allclose(after.forecast[is_earlier], before.forecast[is_earlier], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options", "status", "expected"),
    [
        ("y ~ lead(x)", "--window 9 --forecast", 2, "only a response may lead"),
        ("y ~ center(x)", "--window 9 --forecast", 2, "center(x)"),
        ("y ~ x", "--window 9 --show fit", 2, "--forecast"),
        ("y ~ x", "--window 3m", 2, "--time"),
        ("y ~ x", "--window 3m --time x", 3, "need dates"),
        ("y ~ x", "--window 9y --time date", 4, "no series covers 9y"),
    ],
)
def test_windows_that_would_mislead_are_refused(formula, options, status, expected):
    path = write_input(simulate(pd.bdate_range("2020", periods=50)))
    assert expected in run_failing(status, "ols", formula, path, *options.split())


@pytest.mark.parametrize("options", ["--expanding", "--window 700", "--window 700 --decay 0.999"])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + z"])
def test_robust_errors_in_long_windows_match_statsmodels(options, formula):
    data = simulate(range(1500)).assign(z=lambda data: data.z + 1e4, n=np.arange(1500) % 3 + 1)
    weight_type = "precision" if "decay" in options else "frequency"
    options += f" --cov hc1 --weights n --weight-type {weight_type} --test x=0"
    actual = fit_windows(data, options, formula, "wls").set_index("date")
    for end in (800, 1499):
        rows = data[0 if "expanding" in options else end - 699 : end + 1]
        weights = rows.n * 0.999 ** (end - rows.date)
        if weight_type == "frequency":
            rows, weights = rows.loc[rows.index.repeat(rows.n)], 1
        expected = smf.wls(formula, rows, weights=weights).fit(cov_type="HC1")
        values = [expected.bse["x"], expected.bse["z"], expected.tvalues["x"] ** 2]
        assert_allclose(actual.loc[end, ["se_x", "se_z", "test_1"]].astype(float), values, 1e-6)
