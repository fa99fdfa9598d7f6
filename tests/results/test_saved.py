"""Saved results: their schema, and their use by predict and compare."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import (
    ROOT,
    SAMPLES,
    fit_csv,
    fit_json,
    read_sample,
    run_cli,
    run_failing,
    run_successfully,
    write_input,
)

SAVED_DIRECTORY = ROOT / "tests" / "saved"
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/result.schema.json").read_text()))
INTERVALS = ["fitted", "conf_low", "conf_high", "pred_low", "pred_high"]
SPLINE_FORMULA = "wage ~ center(educ) + bs(exper, df=4) + region"

# tests/saved/ holds what each of these wrote under schema 1. Add files there; never regenerate one.
KINDS = {
    "ols": ("wages", "ols", SPLINE_FORMULA, "--diagnostics", "--test", "center(educ) = 2"),
    "effects": ("wages", "ols", "wage ~ exper | firm", "--cluster", "firm"),
    "lags": ("macro", "ols", "infl ~ lag(unemp)", "--time", "year,quarter", "--cov", "hac"),
    "groups": ("wages", "ols", "wage ~ educ", "--by", "near_college"),
    "weights": ("wages", "wls", "wage ~ educ", "--weights", "hours"),
    "decay": ("fund", "wls", "fund ~ stocks", "--halflife", "10"),
    "hetero": ("engel", "gls", "foodexp ~ income"),
    "binned": ("engel", "gls", "foodexp ~ income", "--errors", "binned"),
    "ar1": ("macro", "gls", "infl ~ unemp", "--errors", "ar1"),
    "random": ("grunfeld", "gls", "invest ~ value", "--errors", "random", "--panel", "firm"),
    "iv": ("wages", "iv", "wage ~ [educ ~ near_college + parent_educ]"),
    "sur": ("stocks", "sur", "oil_a ~ energy", "car_a ~ auto"),
    "3sls": ("stocks", "sur", "oil_a ~ [energy ~ market]", "car_a ~ auto"),
    "comparison": ("engel", "compare", "foodexp ~ 1", "foodexp ~ income", "--methods", "ols,gls"),
}


def fit_as_json(kind):
    data, *arguments = KINDS[kind]
    return run_successfully(*arguments, SAMPLES / f"{data}.csv", "-f", "json")


def save_model(*arguments):
    run_successfully(*arguments, "-o", "model.json")
    return "model.json"


@pytest.mark.parametrize("kind", KINDS)
def test_saved_and_new_results_match_the_schema(kind):
    for line in (fit_as_json(kind) + (SAVED_DIRECTORY / f"{kind}.json").read_text()).splitlines():
        SCHEMA.validate(json.loads(line))


def test_the_schema_rejects_a_result_with_a_wrong_type():
    assert not SCHEMA.is_valid(json.loads(fit_as_json("iv")) | {"nobs": "many"})


def test_a_failed_group_follows_the_schema_and_predicts_nothing():
    data = write_input({"g": list("aaaab"), "x": [1, 2, 3, 4, 5], "y": [2, 4, 7, 8, 1]})
    assert run_cli("ols", "y ~ x", data, "--by", "g", "-o", "model.json").status == 5
    failed = json.loads(Path("model.json").read_text().splitlines()[1])
    SCHEMA.validate(failed)
    assert "error" in failed
    assert fit_csv("predict", "model.json", data).fitted.isna().tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("kind", KINDS)
def test_schema_1_results_load(kind):
    path, data = SAVED_DIRECTORY / f"{kind}.json", SAMPLES / f"{KINDS[kind][0]}.csv"
    assert "N " in run_successfully("compare", path, path)
    if kind not in ("effects", "comparison"):
        actual = fit_csv("predict", path, data).filter(like="fitted")
        expected = fit_csv("predict", write_input(fit_as_json(kind), "now.json"), data).filter(
            like="fitted"
        )
        assert actual.notna().mean().min() > 0.9
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


def test_predictions_reuse_levels_centers_and_knots():
    wages = read_sample("wages").dropna(subset=["wage", "educ", "exper", "region"])
    new_rows = wages[wages.region == "west"].head(7).assign(educ=18)
    actual = fit_csv(
        "predict",
        save_model("ols", SPLINE_FORMULA, write_input(wages)),
        write_input(new_rows, "new.csv"),
        "--alpha",
        0.1,
    )
    expected = smf.ols(SPLINE_FORMULA, wages).fit().get_prediction(new_rows).summary_frame(0.1)
    assert_allclose(actual[INTERVALS], expected.drop(columns="mean_se"), rtol=1e-9)


def test_unseen_levels_and_out_of_range_values_are_blank_with_a_warning():
    new_rows = write_input("educ,exper,region,id\n12,3,west,007\n12,3,mars,008\n12,300,west,009\n")
    result = run_cli("predict", save_model("ols", SPLINE_FORMULA, SAMPLES / "wages.csv"), new_rows)
    _, first_line, *other_lines = result.out.splitlines()
    assert first_line.startswith("12,3,west,007,1")
    assert other_lines == ["12,3,mars,008,,,,,", "12,300,west,009,,,,,"]
    assert "'mars'" in result.err and "outside the range" in result.err


def test_lags_follow_time_in_shuffled_rows():
    macro = read_sample("macro").assign(before=lambda d: d.unemp.shift())
    new_rows = macro.sample(frac=1, random_state=0)
    saved = save_model("ols", "infl ~ lag(unemp)", SAMPLES / "macro.csv", "--time", "year,quarter")
    expected = smf.ols("infl ~ before", macro).fit().predict(new_rows)
    assert_allclose(fit_csv("predict", saved, write_input(new_rows)).fitted, expected, rtol=1e-9)


def test_each_group_gets_its_own_model():
    new_rows = read_sample("grunfeld").sample(frac=1, random_state=0)
    saved = save_model("ols", "invest ~ value", SAMPLES / "grunfeld.csv", "--by", "firm")
    expected = smf.ols("invest ~ firm * value", new_rows).fit().fittedvalues
    assert_allclose(fit_csv("predict", saved, write_input(new_rows)).fitted, expected, rtol=1e-7)


def test_a_system_predicts_each_equation():
    stocks = read_sample("stocks")
    saved = save_model("sur", "oil_a, car_a ~ market", SAMPLES / "stocks.csv")
    actual = fit_csv("predict", saved, write_input(stocks[["market"]]))
    for name in ("oil_a", "car_a"):  # with the same regressors, SUR is OLS
        expected = smf.ols(f"{name} ~ market", stocks).fit().fittedvalues
        assert_allclose(actual[f"fitted_{name}"], expected, rtol=1e-8)


def test_unsupported_predictions_are_blank_or_rejected():
    wages = SAMPLES / "wages.csv"
    assert "pred_low" in run_cli("predict", SAVED_DIRECTORY / "weights.json", wages).err
    assert fit_csv("predict", SAVED_DIRECTORY / "weights.json", wages).pred_low.isna().all()
    assert "--save-effects" in run_failing(4, "predict", SAVED_DIRECTORY / "effects.json", wages)
    assert "several" in run_failing(
        2, "predict", SAVED_DIRECTORY / "comparison.json", SAMPLES / "engel.csv"
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"schema":1', '"schema":99'), "upgrade"),
        (lambda text: text.replace('"nobs":', '"nobs":"x","was":'), "damaged"),
        (lambda text: text.replace('"matrix":[', '"matrix":[[1],'), "damaged"),
        (lambda text: '{"name": "something else"}', "not a saved result"),
        (lambda text: "x,y\n1,2\n", "not a saved result"),
    ],
)
def test_invalid_result_files_are_rejected(corrupt, message):
    path = write_input(corrupt((SAVED_DIRECTORY / "hetero.json").read_text()), "model.json")
    assert message in run_failing(3, "predict", path, SAMPLES / "engel.csv")
    assert message in run_failing(3, "compare", path, path)


def test_a_result_opens_after_pretty_printing_and_with_new_keys():
    result = json.loads((SAVED_DIRECTORY / "hetero.json").read_text()) | {"added_later": [1]}
    path = write_input(json.dumps(result, indent=2), "model.json")
    intercept, slope = (coefficient["estimate"] for coefficient in result["coefficients"].values())
    actual = fit_csv("predict", path, write_input(pd.DataFrame({"income": [0, 10]})))
    assert_allclose(actual.fitted, intercept + slope * np.array([0, 10]))


def test_saved_nested_models_are_tested_only_on_the_same_sample():
    data = SAMPLES / "grunfeld.csv"
    run_successfully("ols", "invest ~ value", data, "-o", "small.json")
    run_successfully("ols", "invest ~ value + capital", data, "-o", "large.json")
    run_successfully(
        "ols", "invest ~ value + capital", data, "--where", "year > 1940", "-o", "late.json"
    )
    [test] = fit_json("compare", "small.json", "large.json")["tests"]
    expected = (
        smf.ols("invest ~ value + capital", read_sample("grunfeld")).fit().tvalues.capital ** 2
    )
    assert test["statistic"] == pytest.approx(expected)
    assert fit_json("compare", "small.json", "late.json")["tests"] == []
