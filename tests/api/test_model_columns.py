"""compare --model against each command run alone, and provenance."""

import shlex

import pytest

import regress_cli as regress
from tests.support import (
    SAMPLES,
    fit_json,
    fit_json_lines,
    read_sample,
    run_failing,
    run_successfully,
    write_input,
)

WAGES = SAMPLES / "wages.csv"
COLUMNS = {
    "Base": "ols 'log(wage) ~ educ'",
    "Step 2: IV": "iv 'log(wage) ~ [educ ~ near_college]' --where 'region == \"east\"' --cov hc1",
    "Lagged": "ols 'wage ~ lag(high) | worker' --time year --panel worker --define high=exper>9",
    "Logit": "logit 'high ~ educ' --define 'high = wage > mean(wage)' --cluster firm",
    "": "gls 'wage ~ exper' --errors random --panel worker",
}


def test_each_column_equals_its_command():
    options = [
        each for item in COLUMNS.items() for each in ("--model", ": ".join(filter(None, item)))
    ]
    actual = fit_json("compare", WAGES, *options)["models"]
    for model, (title, command) in zip(actual, COLUMNS.items(), strict=True):
        assert model.pop("name", "") == title
        assert model == fit_json(*shlex.split(command), WAGES)


def test_options_outside_are_defaults():
    lines = [
        "# A table",
        "ols 'wage ~ educ'",
        "",
        "ols 'wage ~ educ' --cov hc1 --where 'educ > 12'",
    ]
    options = ["--cluster", "worker", "--where", "year > 2016"]
    first, second = fit_json(
        "compare", WAGES, "--models", write_input("\n".join(lines), "m"), *options
    )["models"]
    assert first == fit_json("ols", "wage ~ educ", WAGES, *options)
    assert second == fit_json("ols", "wage ~ educ", WAGES, "--cov", "hc1", "--where", "educ > 12")


def test_by_outside_makes_tables_and_inside_makes_columns():
    tables = fit_json_lines(
        "compare",
        WAGES,
        "--model",
        "ols 'wage ~ educ'",
        "--model",
        "ols 'wage ~ exper'",
        "--by",
        "region",
    )
    assert [len(table["models"]) for table in tables] == [2] * 4
    assert (
        len(fit_json("compare", WAGES, "--model", "ols 'wage ~ educ' --by region")["models"]) == 4
    )


def test_python_takes_columns():
    comparison = regress.compare(
        data=read_sample("wages"), model=["A: ols 'wage ~ educ'", "ols 'wage ~ 1'"]
    )
    assert [model.name for model in comparison.models] == ["A", ""]


@pytest.mark.parametrize(
    ("options", "status", "expected"),
    [
        (["--model", "wage ~ educ"], 2, "COMMAND"),
        (["--model", "ols wage ~ educ"], 2, "in quotes"),
        (["--model", "ols 'wage ~ educ' -o a.csv"], 2, "outside"),
        (["--model", "ols 'wage ~ educ' --clustr firm"], 2, "--cluster"),
        (["--model", "ols 'wage ~ educ'", "--iterate"], 2, "none of the models"),
        (["--model", "ols 'wage ~ educ'", "wage ~ exper"], 2, "no other formula"),
        (["--model", "Few: ols 'wage ~ educ' --where 'educ > 99'"], 4, "model (1) Few"),
    ],
)
def test_invalid_columns_are_refused(options, status, expected):
    assert expected in run_failing(status, "compare", WAGES, *options)


@pytest.mark.parametrize(
    ("name", "formula", "time", "expected"),
    [
        ("macro", "infl ~ lag(unemp)", "year,quarter", ["1959-04-01", "2009-07-01"]),
        ("prices", "Close ~ lead(Volume)", "Date", ["2020-01-01", "2024-12-30"]),
    ],
)
def test_provenance_has_the_period_of_the_rows_used(name, formula, time, expected):
    provenance = fit_json("ols", formula, SAMPLES / f"{name}.csv", "--time", time)["provenance"]
    assert [provenance["first_time"], provenance["last_time"]] == expected
    assert provenance["files"] == [str(SAMPLES / f"{name}.csv")]


def test_the_response_mean_is_that_of_the_rows_used():
    rows = read_sample("wages").dropna(subset=["wage", "exper"])
    actual = fit_json("wls", "wage ~ exper", WAGES, "--weights", "hours")["fit"]["response_mean"]
    assert actual == pytest.approx(rows.wage @ rows.hours / rows.hours.sum())


@pytest.mark.parametrize(
    ("defaults", "accepting", "other"),
    [
        ("--cluster firm", "ols 'wage ~ educ'", "fmb 'wage ~ educ' --time year"),
        ("--cov hc1", "ols 'wage ~ educ'", "fmb 'wage ~ educ' --time year"),
        ("--time year", "fmb 'wage ~ educ'", "ols 'wage ~ educ'"),
        ("--panel worker", "gls 'wage ~ exper' --errors random", "ols 'wage ~ exper | worker'"),
        ("--lags 1", "fmb 'wage ~ educ' --time year --cov hac", "ols 'wage ~ educ'"),
        ("--test educ=0", "ols 'wage ~ educ'", "ols 'wage ~ exper'"),
        ("--estimate twice=2*b[educ]", "ols 'wage ~ educ'", "ols 'wage ~ exper'"),
        ("--margins educ --at educ=12", "ols 'wage ~ educ'", "ols 'wage ~ exper'"),
        ("--bootstrap 19 --seed 3", "ols 'wage ~ educ'", "logit 'near_college ~ educ'"),
        ("--diagnostics", "ols 'wage ~ educ'", "sur 'wage ~ educ' 'hours ~ exper'"),
        ("--weight-type sampling", "wls 'wage ~ educ' --weights hours", "poisson 'wage ~ educ'"),
        ("--save-effects", "ols 'wage ~ educ | year'", "ols 'wage ~ educ'"),
    ],
)
def test_default_applies_only_to_models_that_accept_it(defaults, accepting, other):
    options = [*shlex.split(defaults), "--model", accepting, "--model", other]
    actual = fit_json("compare", WAGES, *options)["models"]
    expected = [fit_json(*shlex.split(c), WAGES) for c in (f"{accepting} {defaults}", other)]
    for model, expected_model in zip(actual, expected, strict=True):
        assert len(model["tests"]) == len(expected_model["tests"])
        for key in ("coefficients", "estimates", "margins"):
            estimates = expected_model.get(key, {})
            assert model.get(key, {}).keys() == estimates.keys()
            for name, estimate in estimates.items():
                assert model[key][name]["std_error"] == pytest.approx(estimate["std_error"])


@pytest.mark.parametrize(
    ("defaults", "expected"),
    [
        ("--panel worker", "--panel does nothing"),
        ("--lags 2", "none of the models"),
        ("--test hours=0", "no model has"),
        ("--margins hours", "no regressor"),
    ],
)
def test_default_that_no_model_accepts_is_refused(defaults, expected):
    models = ["--model", "ols 'wage ~ educ'", "--model", "ols 'wage ~ exper'"]
    assert expected in run_failing(2, "compare", WAGES, *models, *defaults.split())


def test_default_covariance_of_one_method_does_not_restrict_the_others():
    formulas = ["wage ~ educ", "hours ~ exper"]
    models = fit_json("compare", *formulas, WAGES, "--methods", "ols,gls,sur")["models"]
    assert [m["covariance"]["type"] for m in models[:4]] == ["classical"] * 2 + ["hc3"] * 2


def test_fama_macbeth_has_period_effects():
    models = ["--model", "ols 'wage ~ educ | year'", "--model", "fmb 'wage ~ educ' --time year"]
    lines = run_successfully("compare", WAGES, *models).splitlines()
    assert ["year", "effects", "yes", "yes"] in [line.split() for line in lines]
    assert "classical in (1); Fama-MacBeth in (2)" in run_successfully(
        "compare", WAGES, *models, "-f", "html"
    )


def test_a_group_that_lacks_a_model_names_the_others():
    models = ["ols 'wage ~ educ' --where 'region == \"south\"'", "ols 'wage ~ exper'"]
    arguments = ["compare", WAGES, "--by", "region", *(f"--model={each}" for each in models)]
    assert run_successfully(*arguments).count("model 2") == 3  # of the four regions
