"""Results do not depend on the order of terms, and options without effect are rejected."""

import pytest
import statsmodels.formula.api as smf
from statsmodels.multivariate.manova import MANOVA
from support import SAMPLES, fit_json, read_sample, run_failing, write_input

STOCKS, GRUNFELD = SAMPLES / "stocks.csv", SAMPLES / "grunfeld.csv"


@pytest.mark.parametrize("term", ["Intercept", "tech"])
def test_the_exact_test_is_invariant_to_regressor_order(term):
    formulas = ("oil_a ~ market + tech", "car_a ~ tech + market")
    [test] = fit_json("sur", *formulas, STOCKS, "--test", f"[*]{term} = 0")["tests"]
    tables = MANOVA.from_formula("oil_a + car_a ~ market + tech", read_sample("stocks")).mv_test()
    assert test["statistic"] == pytest.approx(tables[term]["stat"].loc["Wilks' lambda", "F Value"])


def test_nesting_is_invariant_to_order_within_an_interaction():
    formulas = ("invest ~ value + capital:value", "invest ~ value * capital")
    restricted, full = (smf.ols(formula, read_sample("grunfeld")).fit() for formula in formulas)
    [test] = fit_json("compare", *formulas, GRUNFELD)["tests"]
    assert test["statistic"] == pytest.approx(full.compare_f_test(restricted)[0])


def test_iv_in_a_comparison_skips_formulas_without_instruments():
    formulas = ("invest ~ value", "invest ~ [value ~ capital]")
    models = fit_json("compare", *formulas, GRUNFELD, "--methods", "ols,iv")["models"]
    assert [model["method"] for model in models] == ["ols", "ols", "iv"]


@pytest.mark.parametrize("option", [("--panel", "firm"), ("--date-format", "%Y")])
def test_an_option_without_effect_is_rejected(option):
    assert option[0] in run_failing(2, "gls", "invest ~ value", GRUNFELD, *option)


def test_the_error_for_a_column_named_intercept_gives_a_workaround():
    file = write_input(read_sample("grunfeld").rename(columns={"value": "Intercept"}))
    assert "I(Intercept)" in run_failing(2, "ols", "invest ~ Intercept", file)
    assert len(fit_json("ols", "invest ~ I(Intercept)", file)["coefficients"]) == 2
