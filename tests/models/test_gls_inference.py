"""The default covariances of `gls`, and Hausman's test, on simulated data."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import PanelOLS
from pytest import approx
from scipy.signal import lfilter

from tests.support import SAMPLES, fit_json, get_statistic, write_input


def simulate_dynamic(persistence, rho, slope=1.0, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, 300))
    y = lfilter([1], [1, -persistence], slope * x + lfilter([1], [1, -rho], noise))
    data = pd.DataFrame({"y": y, "x": x, "time": np.arange(300), "shop": np.arange(300) % 60})
    return data.assign(previous=data.y.shift())


def test_estimated_variances_default_to_hc3():
    arguments = ("gls", "foodexp ~ income", SAMPLES / "engel.csv")
    default, named = fit_json(*arguments), fit_json(*arguments, "--cov", "hc3")
    assert default["coefficients"] == named["coefficients"]
    [note] = set(default["notes"]) - set(named["notes"])
    assert "--cov classical" in note


@pytest.mark.parametrize("lag", ["lag(y)", "previous"])
@pytest.mark.parametrize("options", [(), ("--drop-first",), ("--cluster", "shop")])
def test_joint_covariance_is_the_gauss_newton_regression(lag, options):
    data = simulate_dynamic(0.5, 0.5)
    result = fit_json("gls", f"y ~ {lag} + x", write_input(data), "--errors", "ar1", *options)
    data, [rho] = data.dropna(), result["errors"]["rho"]
    rows = np.column_stack([np.ones(len(data)), data.previous, data.x, data.y])
    errors = rows @ np.append(-get_statistic(result, "estimate"), 1)
    whitened = np.vstack([np.sqrt(1 - rho**2) * rows[0], rows[1:] - rho * rows[:-1]])
    regressors = np.column_stack([whitened[:, :3], np.append(0, errors[:-1])])
    start = int("--drop-first" in options)
    model = sm.OLS(whitened[start:, 3], regressors[start:])
    is_clustered = "--cluster" in options
    expected = (
        model.fit(cov_type="cluster", cov_kwds={"groups": data.shop})
        if is_clustered
        else model.fit()
    )
    assert get_statistic(result, "std_error") == approx(expected.bse[:3])
    assert result["covariance"]["type"] == ("cluster" if is_clustered else "joint")


def test_joint_covariance_under_a_restriction_equals_substitution():
    data, options = simulate_dynamic(0.5, 0.5), ("--errors", "ar2", "--time", "time")
    file = write_input(data[data.time % 50 != 20])
    restricted = fit_json("gls", "y ~ lag(y) + x", file, *options, "--restrict", "x = 1")
    substituted = fit_json("gls", "I(y - x) ~ lag(y)", file, *options)
    expected = [*get_statistic(substituted, "std_error"), 0]
    assert get_statistic(restricted, "std_error") == approx(expected)


def test_rho_is_known_with_exogenous_regressors_or_a_named_covariance():
    file = write_input(simulate_dynamic(0, 0.5))
    for arguments in [("y ~ x", file), ("y ~ lag(y) + x", file, "--cov", "classical")]:
        assert fit_json("gls", *arguments, "--errors", "ar1")["covariance"]["type"] == "classical"


def test_a_local_minimum_is_reported_with_the_start_that_avoids_it():
    data = simulate_dynamic(0.1, 0.9, slope=0.4)
    arguments = ("gls", "y ~ lag(y) + x", write_input(data), "--errors", "ar1", "--drop-first")
    [warning] = fit_json(*arguments)["warnings"]
    assert "fits better" in warning
    result = fit_json(*arguments, re.search(r"--initial-rho=\S+", warning)[0])
    rows = sm.add_constant(data.dropna()[["previous", "x", "y"]]).to_numpy()
    grid = np.linspace(-0.99, 0.99, 199)
    filtered = (rows[1:] - rho * rows[:-1] for rho in grid)
    rss = [np.linalg.lstsq(each[:, :3], each[:, 3])[1][0] for each in filtered]
    assert result["errors"]["rho"] == approx([grid[np.argmin(rss)]], abs=0.01)


@pytest.fixture
def panel():
    rng = np.random.default_rng(1)
    unit, time = np.divmod(np.arange(400), 5)
    effect, size, level = rng.normal(size=(3, 80))[:, unit]
    x, z, noise = rng.normal(size=(3, 400))
    x += level + 0.2 * effect
    y = x + z + size + effect + noise
    return pd.DataFrame({"y": y, "x": x, "z": z, "size": size, "unit": unit, "time": time})


def run_hausman(formula, data, *options):
    arguments = (write_input(data), "--errors", "random", "--panel", "unit", *options)
    return fit_json("gls", formula, *arguments)


def test_hausman_contrasts_the_time_varying_coefficients(panel):
    result = run_hausman("y ~ x + z + size", panel)
    fixed = PanelOLS.from_formula(
        "y ~ x + z + EntityEffects", panel.set_index(["unit", "time"])
    ).fit()
    distances = fixed.params - get_statistic(result, "estimate")[1:3]
    difference = fixed.cov - np.array(result["covariance"]["matrix"])[1:3, 1:3]
    test = result["diagnostics"]["hausman"]
    assert test["statistic"] == approx(abs(distances @ np.linalg.solve(difference, distances)))
    assert (test["name"], test["df"]) == ("Hausman", 2)


def test_balanced_period_dummies_add_no_degrees_of_freedom(panel):
    assert run_hausman("y ~ C(time) + x + z", panel)["diagnostics"]["hausman"]["df"] == 2
    assert run_hausman("y ~ C(time) + size", panel)["diagnostics"].get("hausman") is None


def test_mundlak_tests_the_unit_means_under_a_robust_covariance(panel):
    data = panel.iloc[3:]
    result = run_hausman("y ~ x + z + size", data, "--cluster", "unit", "--cov", "cr1")
    columns = data.assign(one=1.0).drop(columns="time").groupby("unit")
    ratio = (result["errors"]["sigma_u"] / result["errors"]["sigma_e"]) ** 2
    retained, means = (1 + ratio * columns.y.transform("size")) ** -0.5, columns.transform("mean")
    whitened = data.assign(one=1.0)[means.columns] - means.mul(1 - retained, axis=0)
    whitened = whitened.assign(mean_x=means.x * retained, mean_z=means.z * retained)
    model = smf.ols("y ~ 0 + one + x + z + size + mean_x + mean_z", whitened)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": data.unit})
    test = result["diagnostics"]["hausman"]
    assert test["statistic"] == approx(fit.f_test("mean_x = 0, mean_z = 0").fvalue)
    assert test["name"] == "Mundlak"
