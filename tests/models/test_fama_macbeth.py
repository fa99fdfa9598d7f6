"""Fama-MacBeth, against linearmodels and against algebra, on simulated panels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels import FamaMacBeth

import regress_cli
from tests.support import run_failing, write_input

FORMULA = "y ~ 1 + x + z"


@pytest.fixture
def panel():
    random = np.random.default_rng(5)
    data = pd.DataFrame({"firm": np.repeat(range(30), 20), "t": np.tile(range(20), 30)})
    data[["x", "z", "y"]] = random.normal(size=(600, 3))
    data["y"] += data.x * np.sin(data.t / 3)
    data["w"], data["g"] = random.integers(1, 5, 600), data.firm % 3
    return data.sample(frac=0.9, random_state=1)


def fit_reference(data, formula=FORMULA, weights=None, **options):
    indexed = data.set_index(["firm", "t"]).sort_index()
    model = FamaMacBeth.from_formula(formula, indexed, weights=weights and indexed[weights])
    return model.fit(**options)


def assert_matches(result, expected):
    for name, coefficient in result.coefficients.items():
        assert coefficient.estimate == pytest.approx(expected.params[name], rel=1e-9)
        assert coefficient.std_error == pytest.approx(expected.std_errors[name], rel=1e-9)


@pytest.mark.parametrize("unit", [None, "firm"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("lags", [None, 3])
def test_matches_linearmodels(panel, unit, weights, lags):
    options = {"cov": "hac", "lags": lags} if lags else {}
    result = regress_cli.fit(
        "fmb", FORMULA, panel, time="t", panel=unit, weights=weights, **options
    )
    kernel = {"cov_type": "kernel", "bandwidth": lags} if lags else {}
    assert_matches(result, fit_reference(panel, weights=weights, **kernel))
    assert (result.periods, result.covariance.df, result.nobs) == (20, 19, len(panel))


def test_periods_and_average_r_squared_match_statsmodels(panel):
    result = regress_cli.fit("fmb", "y ~ C(g) + x", panel, time="t", test="C(g)")
    fits = [smf.ols("y ~ C(g) + x", rows).fit() for _, rows in panel.groupby("t")]
    expected = pd.DataFrame([fit.params for fit in fits])
    np.testing.assert_allclose(result.to_frame("periods")[expected.columns], expected)
    assert result.fit["r2"] == pytest.approx(np.mean([fit.rsquared for fit in fits]))
    assert result.fit["adj_r2"] == pytest.approx(np.mean([fit.rsquared_adj for fit in fits]))
    levels = expected.filter(like="C(g)")
    wald = levels.mean() @ np.linalg.solve(levels.cov() / 20, levels.mean())
    assert result.tests[0].statistic == pytest.approx(wald / 2)


def test_unidentified_periods_are_dropped_and_counted(panel):
    panel = panel[(panel.t != 3) | (panel.groupby("t").cumcount() < 2)].copy()
    panel.loc[panel.t == 7, "z"] = 2.0
    result = regress_cli.fit("fmb", f"{FORMULA} + t", panel, time="t")
    assert_matches(result, fit_reference(panel[~panel.t.isin([3, 7])]))
    assert result.rows.dropped == {"small_period": 2, "collinear_period": (panel.t == 7).sum()}
    assert (result.periods, result.omitted, len(result.warnings)) == (18, ["t"], 3)


def test_period_without_the_baseline_level_is_dropped(panel):
    panel = panel[(panel.t != 0) | (panel.g != 0)]
    assert regress_cli.fit("fmb", "y ~ C(g) + x", panel, time="t").periods == 19


def test_hac_counts_gaps(panel):
    panel = panel[~panel.t.isin([4, 5, 11])]
    result = regress_cli.fit("fmb", "y ~ 1", panel, time="t", cov="hac", lags=2)
    means = panel.groupby("t").y.mean()
    kernel = (1 - np.abs(np.subtract.outer(*[means.index.to_numpy()] * 2)) / 3).clip(0)
    deviations = (means - means.mean()).to_numpy()
    expected = np.sqrt(deviations @ kernel @ deviations / (17 * 16))
    assert result.coefficients["Intercept"].std_error == pytest.approx(expected)


def test_lags_stay_within_units_and_groups(panel):
    results = regress_cli.fit("fmb", "y ~ lag(x)", panel, time="t", panel="firm", by="g")
    lagged = panel.merge(panel[["firm", "t", "x"]].assign(t=panel.t + 1), on=["firm", "t"])
    for result, (_, rows) in zip(results, lagged.groupby("g"), strict=True):
        expected = fit_reference(rows, "y ~ 1 + x_y").params["x_y"]
        assert result.coefficients["lag(x)"].estimate == pytest.approx(expected)


def test_saved_result_predicts_with_the_mean_coefficients(panel, tmp_path):
    regress_cli.fit("fmb", FORMULA, panel, time="t").save(tmp_path / "model.json")
    intercept, x, z = fit_reference(panel).params
    predictions = regress_cli.predict(tmp_path / "model.json", panel)
    np.testing.assert_allclose(predictions.fitted, intercept + x * panel.x + z * panel.z)


def test_comparison_with_ols(panel):
    comparison = regress_cli.compare([FORMULA], panel, time="t", methods="ols,fmb")
    assert_matches(comparison.models[1], fit_reference(panel))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "needs --time"),
        ("--time t --cluster firm", "remove --cluster"),
        ("--time t --restrict x=1", "--restrict"),
        ("--time t --show rows", "run predict"),
    ],
)
def test_inapplicable_option_is_refused(panel, options, message):
    assert message in run_failing(2, "fmb", FORMULA, write_input(panel), *options.split())


def test_too_few_periods_or_rows_are_refused(panel):
    with pytest.raises(regress_cli.ModelError, match="2 or more usable periods"):
        regress_cli.fit("fmb", FORMULA, panel, time="t", where="t == 1")
    with pytest.raises(regress_cli.ModelError, match="too few rows"):
        regress_cli.fit("fmb", FORMULA, panel, time="t", where="firm < 2")


def test_frequency_weights_are_accepted_with_hac(panel):
    options = {"weights": "w", "weight_type": "frequency", "cov": "hac", "lags": 2}
    result = regress_cli.fit("fmb", FORMULA, panel, time="t", **options)
    expected = fit_reference(panel, weights="w", cov_type="kernel", bandwidth=2)
    assert_matches(result, expected)
