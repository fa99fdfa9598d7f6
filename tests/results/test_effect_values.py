"""The table of absorbed effects and predictions with them, against fits with dummies."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose

import regress_cli
from tests.support import fit_csv, run_cli, run_failing, run_successfully, write_input

pytestmark = pytest.mark.filterwarnings("ignore:.*rank-deficient")


@pytest.fixture
def panel():
    """A simulated unbalanced panel, also written to data.csv."""
    generator = np.random.default_rng(5)
    data = pd.DataFrame([(f, t) for f in range(12) for t in range(8)] * 3, columns=["firm", "year"])
    data = data.sample(frac=0.9, random_state=1).reset_index(drop=True)
    data[["x", "z", "noise"]] = generator.normal(size=(len(data), 3))
    data["x"] += data.z
    data["w"] = generator.integers(1, 4, len(data))
    data["region"] = data.firm // 4
    data["date"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(data.year * 7, "D")).astype(str)
    data["y"] = data.x + data.firm * (1 + data.year / 5) + data.noise
    write_input(data)
    return data


def predict_rows(new_rows, *fit_arguments, options=()):
    run_successfully(*fit_arguments, "-o", "model.json")
    process = run_cli("predict", "model.json", write_input(new_rows, "new.csv"), *options)
    assert process.status == 0, process.err
    return pd.read_csv(io.StringIO(process.out)), process.err


@pytest.mark.parametrize(("first", "second"), [("firm", "year"), ("year", "firm")])
def test_values_equal_dummy_coefficients(panel, first, second):
    options = ["--weights", "w", "--weight-type", "frequency", "--show", "effects"]
    table = fit_csv("wls", f"y ~ x | {first} + {second}", "data.csv", *options)
    expected = smf.wls(f"y ~ 0 + C({first}) + C({second}) + x", panel, weights=panel.w).fit().params
    assert list(table) == ["effect", "level", "estimate", "nobs"]
    assert_allclose(table.estimate, np.insert(expected.values[:-1], panel[first].nunique(), 0))
    assert list(table.nobs[table.effect == first]) == list(panel.groupby(first).w.sum())


def test_slopes_by_group(panel):
    table = fit_csv("ols", "y ~ x | firm[year]", "data.csv", "--by", "region", "--show", "effects")
    for region, rows in panel.groupby("region"):
        expected = smf.ols("y ~ 0 + C(firm) + C(firm):year + x", rows).fit().params
        actual = table[table.region == region]
        assert list(actual.effect) == ["firm"] * 4 + ["firm[year]"] * 4
        assert_allclose(actual.estimate, expected.values[:-1])


def test_nested_effect_is_zero_with_a_warning(panel):
    process = run_cli("ols", "y ~ x | firm + region", "data.csv", "--show", "effects")
    expected = smf.ols("y ~ 0 + C(firm) + x", panel).fit().params.values[:-1]
    assert_allclose(pd.read_csv(io.StringIO(process.out)).estimate, [*expected, 0, 0, 0])
    assert "one solution of many" in process.err


@pytest.mark.parametrize(
    ("effects", "dummies"),
    [
        ("year + firm", "C(firm) + C(year)"),
        ("region + firm + region:year", "C(firm) + C(region):C(year)"),
        ("firm[year] + year", "C(firm) * year + C(year)"),
        ("firm[center(z)]", "C(firm) * z"),
        ("firm[date]", "C(firm) * year"),
    ],
)
def test_predictions_equal_dummy_fit(panel, effects, dummies):
    new_rows = panel[panel.year > 2].head(20).assign(x=lambda rows: rows.x + 1)
    formula = f"y ~ x + C(w) | {effects}"
    actual, warnings = predict_rows(new_rows, "ols", formula, "data.csv", "--save-effects")
    model = smf.ols(f"y ~ x + C(w) + {dummies}", panel)
    # The default tolerance of statsmodels keeps the null directions of collinear dummies.
    coefficients = np.linalg.lstsq(model.exog, model.endog, rcond=1e-10)[0]
    expected = model.exog[new_rows.index] @ coefficients + coefficients[model.exog_names.index("x")]
    assert_allclose(actual.fitted, expected, rtol=1e-7)
    assert actual.conf_low.isna().all()
    assert "intervals are blank" in warnings


def test_instrumented_predictions(panel):
    actual, _ = predict_rows(panel, "iv", "y ~ [x ~ z] | firm", "data.csv", "--save-effects")
    expected = IV2SLS.from_formula("y ~ 1 + C(firm) + [x ~ z]", panel).fit().fitted_values
    assert_allclose(actual.fitted, expected.squeeze())


@pytest.mark.parametrize("max_direct_levels", [0, 1000])
def test_unseen_and_disconnected_levels_are_blank(panel, monkeypatch, max_direct_levels):
    monkeypatch.setattr("regress_cli.solvers.effects.direct.MAX_DIRECT_LEVELS", max_direct_levels)
    data = panel[((panel.firm < 6) == (panel.year < 4)) & (panel.firm + panel.year > 0)]
    new_rows = pd.DataFrame({"firm": [0, 0, 99, 7], "year": [0, 7, 0, None], "x": 1.0})
    arguments = ["ols", "y ~ x | firm + year", write_input(data), "--save-effects"]
    actual, warnings = predict_rows(new_rows, *arguments)
    expected = smf.ols("y ~ x + C(firm) + C(year)", data).fit().predict(new_rows.head(1))
    assert_allclose(actual.fitted, [expected[0], np.nan, np.nan, np.nan])
    assert "1 row where 'firm' has a level" in warnings
    assert "1 row whose sum of effects" in warnings


def test_forecast_with_effects_stops_after_observed_lags(panel):
    data = panel.drop_duplicates(["firm", "year"]).sort_values(["firm", "year"])
    arguments = ["ols", "y ~ lag(y) | firm", write_input(data), "--panel", "firm", "--time", "year"]
    actual, warnings = predict_rows(data, *arguments, "--save-effects", options=["--horizon", 2])
    lagged = data.merge(data.assign(year=data.year + 1), on=["firm", "year"], suffixes=("", "_lag"))
    last_rows = data.groupby("firm").tail(1).rename(columns={"y": "y_lag"})
    expected = smf.ols("y ~ y_lag + C(firm)", lagged).fit().predict(last_rows)
    forecasts = actual.tail(24).groupby("firm").fitted
    assert_allclose(forecasts.nth(0), expected)
    assert forecasts.nth(1).isna().all()
    assert "no forecast for 12 rows" in warnings


@pytest.mark.parametrize(
    ("method", "family"),
    [
        ("logit", sm.families.Binomial()),
        ("probit", sm.families.Binomial(sm.families.links.Probit())),
        ("poisson", sm.families.Poisson()),
    ],
)
def test_nonlinear_predictions_equal_glm(panel, method, family):
    data = panel.assign(y=(panel.x / 2 + panel.noise > 0).astype(int))
    is_poisson, path = method == "poisson", write_input(data)
    offset = np.log(data.w) if is_poisson else None
    options = ["--cov", "classical", *(["--offset", "log(w)"] if is_poisson else [])]
    fit = smf.glm("y ~ x + C(firm)", data, family=family, offset=offset).fit(tol=1e-12)
    expected = fit.get_prediction(data, offset=offset).summary_frame().drop(columns="mean_se")

    actual, _ = predict_rows(data, method, "y ~ x + C(firm)", path, *options, options=["--strict"])
    assert_allclose(actual[["fitted", "conf_low", "conf_high"]], expected, rtol=1e-5)
    assert actual.pred_low.isna().all()

    options += ["--save-effects", *([] if is_poisson else ["--uncorrected"])]
    actual, _ = predict_rows(data, method, "y ~ x | firm", path, *options)
    assert_allclose(actual.fitted, expected["mean"], rtol=1e-5)


def test_nonlinear_forecast_stops_after_observed_lags():
    data = pd.DataFrame({"t": range(60), "y": np.random.default_rng(2).poisson(4, 60)})
    arguments = ["poisson", "y ~ lag(y)", write_input(data), "--time", "t"]
    actual, warnings = predict_rows(data, *arguments, options=["--horizon", 2])
    fit = smf.poisson("y ~ y_lag", data.assign(y_lag=data.y.shift())).fit(disp=False)
    expected = fit.predict(pd.DataFrame({"y_lag": [data.y.iloc[-1]]}))[0]
    assert_allclose(actual.fitted.tail(2), [expected, np.nan], rtol=1e-6)
    assert "no forecast for 1 row" in warnings


def test_python_results_need_no_keyword(panel):
    result = regress_cli.fit("ols", "y ~ x | firm", panel, by="region")
    expected = smf.ols("y ~ 0 + C(firm) + C(region):x", panel).fit()
    assert_allclose(result.predict(panel).fitted, expected.fittedvalues)
    assert_allclose(result.to_frame("effects").estimate, expected.params.values[:12])


def test_inapplicable_options_and_damaged_effects_are_refused(panel):
    assert "absorbed" in run_failing(2, "ols", "y ~ x", "data.csv", "--show", "effects")
    assert "JSON" in run_failing(2, "ols", "y ~ x | firm", "data.csv", "--save-effects")
    run_successfully("ols", "y ~ x | firm", "data.csv", "--save-effects", "-o", "model.json")
    document = json.loads(Path("model.json").read_text())
    document["recipe"]["effects"][0]["estimates"][0].pop()
    Path("model.json").write_text(json.dumps(document))
    assert "damaged" in run_failing(3, "predict", "model.json", "data.csv")
