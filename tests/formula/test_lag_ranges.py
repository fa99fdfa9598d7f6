"""Lag ranges, Granger's test, and the names of equations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import regress_cli
from regress_cli.errors import UsageError
from regress_cli.formula.parser import parse_formula, parse_regressors
from regress_cli.formula.terms import format_term
from regress_cli.headers import Headers

HEADERS = Headers(["y", "x", "z", "a1", "a2"])


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(size=(80, 3)), columns=["y", "x", "z"])
    return frame.assign(t=range(80), g=random.choice(list("abc"), 80))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lag(x, 0:2)", ["x", "lag(x)", "lag(x, 2)"]),
        ("lead(x, k=-1:1)", ["lead(x, -1)", "x", "lead(x)"]),
        ("lag(x - z, 0:1)", ["I(x - z)", "lag(x - z)"]),
        ("lag(diff(x), 0:1):z", ["diff(x):z", "lag(diff(x)):z"]),
        ("C(lag(x, 1:2))", ["C(lag(x))", "C(lag(x, 2))"]),
        ('lag(cols("a*"), 0:1)', ["a1", "lag(a1)", "a2", "lag(a2)"]),
        ("lag(x, 1:3) - lag(x, 2)", ["lag(x)", "lag(x, 3)"]),
    ],
)
def test_range_expands_and_parses_back(text, expected):
    [formula] = parse_formula(f"y ~ {text}", HEADERS)
    for each in (formula, parse_regressors(formula.format_regressors(), HEADERS)):
        assert list(map(format_term, each.regressors)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lag(x, 3:1)", "smaller first"),
        ("lag(x, 0:1.5)", "whole numbers"),
        ("lag(x, 0:99999999999999999999999)", "limited to"),
        ('lag(cols("a*"), 0:1500)', "limited to"),
        ("I(lag(x, 0:1) * lag(z, 0:1))", "two lag ranges"),
    ],
)
def test_invalid_range_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse_formula(f"y ~ {text}", HEADERS)


@pytest.mark.parametrize("terms", ["lag(x, 1:2)", "lag(x, 1) + lead(x, -2)"])
def test_granger_test_matches_statsmodels(data, terms):
    result = regress_cli.fit(
        "ols", f"y ~ lag(y, 1:2) + {terms}", data, time="t", test="lag(x, 1:2)"
    )
    expected = sm.tsa.stattools.grangercausalitytests(data[["y", "x"]], [2])[2][0]["ssr_ftest"]
    assert result.tests[0].p_value == pytest.approx(expected[1])


def test_range_of_categories_names_every_column(data):
    explicit = "C(g), C(lag(g))"
    result = regress_cli.fit(
        "ols", "y ~ C(lag(g, 0:1))", data, time="t", test=["C(lag(g, 0:1))", explicit]
    )
    first, second = result.tests
    assert first.statistic == second.statistic


def test_range_beyond_the_model_names_the_missing_lag(data):
    with pytest.raises(UsageError, match=r"lag\(x,3\)"):
        regress_cli.fit("ols", "y ~ lag(x, 1:2)", data, time="t", test="lag(x, 1:3)")


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        ("100 * (a1 / lag(a1) - 1) - z, 100 * (a2 / lag(a2) - 1) - z", ["a1", "a2"]),
        ("a1 - a2, a2 - z", ["a1", "a2"]),
        ("y, log(y)", ["y", "log(y)"]),
        ("log(y)", ["log(y)"]),
        ("lead(y, 1:2)", ["lead(y)", "lead(y, 2)"]),
    ],
)
def test_equation_is_named_for_its_own_column(responses, expected):
    assert [each.name for each in parse_formula(f"{responses} ~ x", HEADERS)] == expected


def test_hypothesis_accepts_the_response_as_an_equation_name(data):
    tests = ["[exp(y)]x = [exp(z)]x", "[y]x = [z]x"]
    first, second = regress_cli.fit("sur", "exp(y), exp(z) ~ x", data, test=tests).tests
    assert first.statistic == second.statistic
