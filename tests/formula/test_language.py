"""Terms, names, order and coding, compared live with patsy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import fit_json, fit_json_lines, get_statistic, run_failing, write_input


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    row_count = 160
    frame = pd.DataFrame({name: rng.normal(size=row_count) for name in ("y", "x", "z", "w")})
    frame["p"] = rng.uniform(1, 5, row_count)
    frame["g"] = rng.choice(["north", "east", "West"], row_count)
    frame["h"] = rng.choice(["u", "v"], row_count)
    frame["k"] = rng.choice([2, 9, 10, 11], row_count)
    frame["flag"] = rng.random(row_count) < 0.5
    write_input(frame)
    return frame


def assert_same_fit(result, expected):
    assert list(result["coefficients"]) == list(expected.params.index)
    assert result["nobs"] == expected.nobs
    assert_allclose(get_statistic(result, "estimate"), expected.params, rtol=1e-7, atol=1e-10)
    assert_allclose(get_statistic(result, "std_error"), expected.bse, rtol=1e-7)


PATSY_TERMS = """
    1; x; 0 + x; x - 1; -1 + x; x - 0; 0 + x + 1; x + x; x ++ z
    x*z; z:x + x; x*z*w - x:z:w; (x + z + w)**2; (x + z):(w + p); (x + g)**2 - x; x:x
    g; 0 + g; x + g; g + h; 0 + g + h; g:h; 0 + g:h; g*h; g + g:h; g/x; g/h; (g + h)/x; x/g
    x:g; x*g; 0 + x:g; g:h:x; g*h*x; x:g + z:h + w; h:g + g; flag; flag:x; 0 + flag
    C(k); C(k):x; C(k)*h; C(g, Sum); C(g, Sum('east')); C(g, Sum(omit=0)); 0 + C(g, Sum)
    C(g, Helmert); C(g, Diff); C(k, Poly); C(k, Poly([2, 9, 10, 11])); C(g, Helmert())*h
    C(g, Treatment('north')); C(g, Treatment(reference="east")); C(k, Treatment(9))
    C(g, Treatment(1)); C(g, levels=['north', 'West', 'east']); C(k, levels=[11, 2, 9, 10])
    C(g, [[1, 0], [0, 1], [-1, -1]]); C(g, contrast=Sum); C(x>0); C(np.floor(p)); C(flag)
    I(x**2); I(x+z); I(x*-2); I(-x**2); I(2**-x); I(x-(z-w)); I(p//2); I(p%2); I(1/p/2)
    I(x>0); I(g=='east'); I((x>0)&(z>0)); I((x>0)|(z>0)); I((x>0)*z); I(k!=9):x
    np.log(p); np.exp(x)+np.sqrt(p); np.abs(x); np.power(p,1.5); np.maximum(x,0); I(np.pi*x)
    np.where(x>0,z,w); np.clip(x,-1,1); np.round(x,1); np.log1p(p); I(1e-3*x); I(.5*x)
    center(x); standardize(x); standardize(x, ddof=1); scale(p, center=False); center(x):g
    center(np.log(p)); I(center(x)**2); center(x)*center(z); standardize(x, rescale=False)
    bs(x, df=5); bs(x, 4); bs(p, knots=[2, 3], degree=2); bs(x, df=3, degree=1):h
    0 + bs(x, df=5, include_intercept=True); bs(p, df=4, lower_bound=0, upper_bound=6)
    0 + cr(x, df=4); cr(x, df=4, constraints='center'); 0 + cr(p, knots=[2, 3]); 0 + cc(p, df=4)
    cc(p, df=3, constraints='center'); bs(center(x), df=4); bs(x, df=3):bs(z, df=3)
"""


@pytest.mark.parametrize(
    "terms",
    [terms.strip() for line in PATSY_TERMS.strip().split("\n") for terms in line.split(";")],
)
def test_terms_match_patsy(data, terms):
    formula = f"y ~ {terms}"
    assert_same_fit(fit_json("ols", formula, "data.csv"), smf.ols(formula, data).fit())


@pytest.mark.parametrize(
    ("spelling", "patsy_formula"),
    [
        ("y ~ x + x^2", "y ~ x + I(x**2)"),
        ("y ~ x**3", "y ~ I(x**3)"),
        ("y ~ I(p^2)", "y ~ I(p**2)"),
        ("y ~ p^-1 + p^0.5", "y ~ I(p**-1) + I(p**0.5)"),
        ("y ~ (x + z)^2", "y ~ x*z"),
        ("y - z ~ x", "I(y - z) ~ x"),
        ("flag ~ x", "I(flag * 1) ~ x"),
        ("y > 0 ~ x", "I((y > 0) * 1) ~ x"),
        ("y ~ .", "y ~ x + z + w + p + g + h + k + flag"),
        ("y ~ . - G - h - FLAG - k", "y ~ x + z + w + p"),
        ("log(p) ~ . - g - h - flag", "np.log(p) ~ y + x + z + w + k"),
        ("y ~ x + -1", "y ~ x - 1"),
        ("y ~ x − 1", "y ~ x - 1"),
    ],
)
def test_spellings_beyond_patsy(data, spelling, patsy_formula):
    assert_same_fit(fit_json("ols", spelling, "data.csv"), smf.ols(patsy_formula, data).fit())


def test_dot_excludes_columns_used_by_options(data):
    options = ("--weights", "p", "--cluster", "k", "--where", "g != 'east' or flag", "--by", "h")
    for result in fit_json_lines("wls", "y ~ .", "data.csv", *options):
        assert list(result["coefficients"]) == ["Intercept", "x", "z", "w"]


@pytest.mark.parametrize(
    "header",
    [
        *["yield", "lambda", "in", "not", "Solar.R", "C", "I", "Q", "log", "pi", "True", "Sum"],
        *["Adj Close", "Mkt-RF", "GDP (US$)", "P/E", "% change", "größe", "人口", "2nd", "2015"],
        *["a:b", "Unnamed: 0", "x[1]", "R&D", "it's", "{0}", "1-year", "2020-01-31", "#", "a|b"],
    ],
)
def test_any_header_is_usable(data, header):
    write_input(data[["y", "z", "p"]].rename(columns={"p": header}))
    expected = smf.ols("y ~ p + z", data).fit()
    for spelling in (header, f"`{header}`", f'Q("{header}")'):
        result = fit_json("ols", f"y ~ {spelling} + z", "data.csv", "--test", f"{spelling} = z")
        assert list(result["coefficients"]) == ["Intercept", header, "z"]
        assert_allclose(get_statistic(result, "estimate"), expected.params)
        assert_allclose(result["tests"][0]["statistic"], expected.f_test("p = z").fvalue)
        response = fit_json("ols", f"{spelling} ~ z", "data.csv")
        assert response["response"] == header
        assert_allclose(get_statistic(response, "estimate"), smf.ols("p ~ z", data).fit().params)


def test_a_header_that_is_also_arithmetic_shows_both_spellings(data):
    write_input(data.rename(columns={"x": "Mkt", "z": "RF", "w": "Mkt-RF"}))
    message = run_failing(2, "ols", "y ~ Mkt-RF", "data.csv")
    assert "`Mkt-RF`" in message and "I(Mkt - RF)" in message
    model = ("ols", "y ~ Mkt + RF + `Mkt-RF`", "data.csv", "--test")
    assert "(Mkt)-RF" in run_failing(2, *model, "Mkt - RF = 0")
    for spelling, patsy_hypothesis in (("(Mkt)-RF = 0", "x = z"), ("`Mkt-RF` = 0", "w = 0")):
        expected = smf.ols("y ~ x + z + w", data).fit().f_test(patsy_hypothesis)
        assert_allclose(fit_json(*model, spelling)["tests"][0]["statistic"], expected.fvalue)


def test_each_response_uses_its_own_complete_rows(data):
    data.loc[:9, "z"] = np.nan
    results = fit_json_lines("ols", "y, z, w - p ~ x + g", write_input(data))
    for result, response in zip(results, ("y", "z", "I(w - p)"), strict=True):
        assert_same_fit(result, smf.ols(f"{response} ~ x + g", data).fit())


def test_responses_that_share_a_pass_over_the_rows():
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(20_000, 5)), columns=[*"abcxw"])
    results = fit_json_lines("wls", "a, b, c ~ x", write_input(frame), "--weights", "exp(w)")
    for result, response in zip(results, "abc", strict=True):
        assert_same_fit(result, smf.wls(f"{response} ~ x", frame, weights=np.exp(frame.w)).fit())


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ x - z", "I(x - z)"),
        ("y ~ x / z", "I(x / z)"),
        ("y ~ 2 * x", "I(x * 2)"),
        ("y ~ x + y", "both sides"),
        ("y ~ x + Y", "both sides"),
        ("y ~ xx", "did you mean 'x'"),
        ("y ~ factor(k)", "C(x)"),
        ("y ~ x | g^h", "a:b"),
        ("y ~ x | g | p ~ z", "square brackets"),
        ("y ~ x > 0", "I(...)"),
        ("y ~ (x > 0)", "I(...)"),
        ("y ~ (x + z", "')'"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ bs(x)", "df"),
        ("y ~ C(g, [1, 2, 3])", "contrast matrix"),
        ("y ~ log(bs(x, 4))", "term of its own"),
        ("y ~ lag(x, 1.5)", "whole number"),
    ],
)
def test_invalid_formula_error_gives_a_remedy(data, formula, remedy):
    assert remedy in run_failing(2, "ols", formula, "data.csv")


@pytest.mark.parametrize(
    "terms",
    [
        "(" * 500 + "x" + ")" * 500,
        "I(" + "-" * 500 + "x)",
        "I(" + "+".join(["x"] * 5000) + ")",
        "diff(" * 30 + "x" + ")" * 30,
        "x + " * 30_000 + "x",
        "(" + "+".join(f"lag(x, {k})" for k in range(50)) + ")^8",
        "bs(x, df=1000000000)",
    ],
    ids=lambda terms: terms[:12],
)
def test_oversized_formulas_are_rejected(data, terms):
    message = run_failing(2, "ols", f"y ~ {terms}", "data.csv")
    assert "limited" in message or "at most" in message


def test_an_identifier_used_as_a_category_gets_the_hint_to_absorb_it():
    write_input({"y": np.arange(6000) % 7, "firm": np.arange(6000) // 2})
    assert "| firm" in run_failing(4, "ols", "y ~ C(firm)", "data.csv")


@pytest.mark.parametrize(
    ("spelling", "rows"),
    [
        ("x = z", [[0, 0, 0, 1, -1, 0, 0, 0]]),
        ("x==z=0", [[0, 0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0, 0, 0]]),
        ("x, z", [[0, 0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0, 0, 0]]),
        ("2*(x − z)/4 = -intercept", [[1, 0, 0, 0.5, -0.5, 0, 0, 0]]),
        ("g = 0", [[0, 1, 0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0, 0]]),
        ("g[T.east] = g[ T.north ]", [[0, 1, -1, 0, 0, 0, 0, 0]]),
        ("x : z = 0", [[0, 0, 0, 0, 0, 1, 0, 0]]),
        ("z:x = 0", [[0, 0, 0, 0, 0, 1, 0, 0]]),
        ("x^2 + I(x**2) = log( p )", [[0, 0, 0, 0, 0, 0, 2, -1]]),
    ],
)
def test_hypothesis_spellings_match_statsmodels(data, spelling, rows):
    formula = "y ~ g + x*z + I(x**2) + np.log(p)"
    [test] = fit_json("ols", formula, "data.csv", "--test", spelling)["tests"]
    expected = smf.ols(formula, data).fit().f_test(rows)
    assert test["df"] == len(rows)
    assert_allclose([test["statistic"], test["p_value"]], [expected.fvalue, expected.pvalue])


def test_a_restriction_equals_its_substitution(data):
    result = fit_json("ols", "y ~ x + z", "data.csv", "--restrict", "x + 2*z = 1e-1")
    expected = smf.ols("I(y - 0.1*x) ~ I(z - 2*x)", data).fit()
    assert_allclose(get_statistic(result, "estimate")[[0, 2]], expected.params)
    assert_allclose(get_statistic(result, "std_error")[[0, 2]], expected.bse)


@pytest.mark.parametrize(
    "hypothesis", ["x*z =", "x = 1 2", "x = 0,0", "x = 1,5", "x =", "x/0", "w = 0", "x > 0", "1"]
)
def test_malformed_hypotheses_are_rejected(data, hypothesis):
    assert hypothesis in run_failing(2, "ols", "y ~ x + z", "data.csv", "--test", hypothesis)
