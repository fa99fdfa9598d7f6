"""Time-series diagnostics and notes, against statsmodels, strucchange and algebra."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter
from statsmodels.stats.diagnostic import acorr_ljungbox, het_arch
from statsmodels.stats.stattools import durbin_watson
from statsmodels.tsa.stattools import adfuller, coint

from regress_cli.inference.serial_correlation import run_arch_test, run_ljung_box_test
from regress_cli.inference.structural_break import compute_sup_f_p
from tests.support import SAMPLES, fit_csv, fit_json, fit_json_lines, read_sample, write_input

MACRO = (SAMPLES / "macro.csv", "--time", "year,quarter")


def simulate_series(seed, row_count, rho=1.0):
    innovations = np.random.default_rng(seed).normal(size=(2, row_count))
    x, y = lfilter([1], [1, -rho], innovations)
    return pd.DataFrame({"t": np.arange(row_count), "x": x, "y": y})


def find_note(result, text):
    return next((note for note in result["notes"] if text in note), None)


def get_statistic_and_p(test):
    return test["statistic"], test["p_value"]


@pytest.mark.parametrize(("terms", "trend"), [("", "c"), (" + trend()", "ct")])
def test_diagnostics_match_statsmodels(terms, trend):
    data = read_sample("macro").assign(t=range(203))
    formula = "tbilrate ~ infl + unemp"
    tests = fit_json("ols", formula + terms, *MACRO, "--diagnostics")["diagnostics"]
    residuals = smf.ols(formula + terms.replace("trend()", "t"), data).fit().resid
    expected = {
        "ljung_box": tuple(acorr_ljungbox(residuals, [10]).iloc[0]),
        "arch": het_arch(residuals, 1, result_object=False)[:2],
        "engle_granger": coint(data.tbilrate, data[["infl", "unemp"]], trend)[:2],
    }
    for name, values in expected.items():
        assert get_statistic_and_p(tests[name]) == pytest.approx(values, rel=1e-6, abs=0)


def test_lagged_response_reduces_ljung_box_df_and_excludes_engle_granger():
    result = fit_json("ols", "infl ~ lag(infl) + lag(unemp)", *MACRO, "--diagnostics", "--strict")
    assert result["diagnostics"]["ljung_box"]["df"] == 9
    assert "engle_granger" not in result["diagnostics"]
    assert find_note(result, "No Engle-Granger test")


def test_lags_do_not_span_gaps():
    residuals = np.random.default_rng(0).normal(size=60)
    periods = np.arange(60) // 2 * 100 + np.arange(60) % 2  # isolated pairs
    first, second = residuals[::2], residuals[1::2]
    products = (first - residuals.mean()) @ (second - residuals.mean())
    ljung_box = run_ljung_box_test(residuals, periods, 0)
    expected = 60 * 62 * (products / (60 * residuals.var())) ** 2 / 30
    assert (ljung_box.statistic, ljung_box.df) == (pytest.approx(expected), 1)
    expected = 30 * np.corrcoef(first**2, second**2)[0, 1] ** 2
    assert run_arch_test(residuals, periods).statistic == pytest.approx(expected)


def test_sup_f_matches_strucchange():
    # Fstats(tbilrate ~ infl, data = macro)
    test = fit_json("ols", "tbilrate ~ infl", *MACRO, "--diagnostics")["diagnostics"]["sup_f"]
    assert test["statistic"] == pytest.approx(67.231623318911)
    assert test["break_time"] == "2001,1"


def test_sup_f_matches_split_regressions_with_a_dummy():
    data = simulate_series(1, 60, 0).assign(d=lambda frame: 1.0 * (frame.t > 40))
    result = fit_json("ols", "y ~ x + d", write_input(data), "--time", "t", "--diagnostics")
    design, y = np.c_[np.ones(60), data.x, data.d], data.y.to_numpy()

    def compute_rss(rows):
        return np.square(y[rows] - design[rows] @ np.linalg.lstsq(design[rows], y[rows])[0]).sum()

    rss = min(compute_rss(slice(row)) + compute_rss(slice(row, 60)) for row in range(9, 52))
    expected = (compute_rss(slice(60)) / rss - 1) * 54
    assert result["diagnostics"]["sup_f"]["statistic"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("statistic", "df", "expected"),
    [
        (3, 1, 0.554),
        (8.85, 1, 0.04477),
        (12, 1, 0.01035),
        (11.8, 2, 0.04522),
        (18, 5, 0.05232),
        (27, 10, 0.04945),
        (35, 20, 0.2532),
    ],
)
def test_sup_f_p_value_is_near_strucchange(statistic, df, expected):
    # strucchange:::pvalue.Fstats(statistic, "supF", df, (0.85 / 0.15)^2)
    assert compute_sup_f_p(statistic, df) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("df", [1, 4, 60])
def test_sup_f_p_value_decreases(df):
    p_values = [compute_sup_f_p(statistic, df) for statistic in np.linspace(0, 70 + 3 * df, 25)]
    assert p_values[0] == 1 and 0 < p_values[-1] < 1e-9
    assert (np.diff(p_values) <= 1e-9).all()


@pytest.mark.parametrize(
    ("arguments", "lag_count", "regression"),
    [
        (["diff(y) ~ lag(y)"], 0, "c"),
        (["diff(y) ~ 0 + lag(y)"], 0, "n"),
        (["diff(y) ~ lag(diff(y)) + lag(y) + diff(lag(y, 2)) + trend()"], 2, "ct"),
        (["y ~ lag(y)", "--test", "lag(y) = 1"], 0, "c"),
    ],
)
def test_unit_root_note_matches_adfuller(arguments, lag_count, regression):
    data = simulate_series(2, 150)
    result = fit_json("ols", arguments[0], write_input(data), "--time", "t", *arguments[1:])
    values = re.findall(r"[tp] = (-?\d+\.\d+)", find_note(result, "Dickey-Fuller"))
    expected = adfuller(data.y, lag_count, regression, autolag=None, result_object=False)[:2]
    assert list(map(float, values)) == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize("formula", ["y ~ lag(y)", "diff(y) ~ lag(y) + x", "diff(y) ~ lag(y, 2)"])
def test_other_models_have_no_unit_root_note(formula):
    result = fit_json("ols", formula, write_input(simulate_series(2, 50)), "--time", "t")
    assert not find_note(result, "Dickey-Fuller")


def test_spurious_regression_note_separates_random_walks_from_cointegration():
    groups = [simulate_series(seed, 200).assign(g=seed) for seed in range(40)]
    data = pd.concat(groups)
    data["z"] = data.x + simulate_series(99, len(data), 0.7).y.to_numpy()
    path, counts = write_input(data), {}
    for response in "yz":
        results = fit_json_lines("ols", f"{response} ~ x", path, "--time", "t", "--by", "g")
        counts[response] = sum(bool(find_note(result, "spurious")) for result in results)
    assert counts["y"] >= 28 and counts["z"] <= 2


def test_panel_has_a_note_instead_of_series_tests():
    panel = (SAMPLES / "grunfeld.csv", "--time", "year", "--panel", "firm")
    result = fit_json("ols", "invest ~ value", *panel, "--diagnostics")
    assert "sup_f" not in result["diagnostics"] and find_note(result, "--by")


def test_autocorrelation_note_needs_time_order():
    data = simulate_series(3, 90).drop(columns="t")
    dates = pd.date_range("2020-01-01", periods=90).strftime("%Y-%m-%d")
    for columns, options, expected in [
        ({}, [], False),
        ({"year": 2020}, [], False),
        ({"date": np.random.default_rng(0).permutation(dates)}, [], False),
        ({}, ["--file-order"], True),
        ({"date": dates}, [], True),
        ({"date": dates[::-1]}, [], True),
        ({"year": 1990 + np.arange(90) // 4}, [], True),
    ]:
        result = fit_json("ols", "y ~ x", write_input(data.assign(**columns)), *options)
        assert bool(find_note(result, "autocorrelated")) == expected, (columns, options)


def test_system_reports_durbin_watson_and_names_the_intercept_test():
    data = simulate_series(4, 120).assign(z=np.random.default_rng(5).normal(size=120))
    arguments = ("sur", "y ~ x", "z ~ x", write_input(data), "--time", "t")
    expected = [durbin_watson(smf.ols(f"{name} ~ x", data).fit().resid) for name in "yz"]
    assert list(fit_csv(*arguments, "--show", "fit").durbin_watson) == pytest.approx(expected)
    result = fit_json(*arguments, "--test", "[*]Intercept = 0", "--test", "[*]x = 0")
    assert [test["name"] for test in result["tests"]] == ["Gibbons-Ross-Shanken", "exact F"]
    assert re.match(r"The residuals of .?y.? are", find_note(result, "autocorrelated"))
