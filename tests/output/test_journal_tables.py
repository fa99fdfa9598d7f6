"""The rows, headers and notes of a comparison."""

import html
import re

import pytest
import statsmodels.formula.api as smf
from support import SAMPLES, fit_csv, read_sample, run_failing, run_successfully

WAGES, GRUNFELD = SAMPLES / "wages.csv", SAMPLES / "grunfeld.csv"
NESTED = ("invest ~ value", "invest ~ value + capital", GRUNFELD)


def render_page(*arguments):
    return run_successfully("compare", *arguments, "-f", "html")


def read_rows(*arguments):
    """Returns the cells of each row of the HTML table, without tags."""
    rows = re.findall(r"<tr><t[dh]>(.*)</t[dh]></tr>", render_page(*arguments))
    cells = (re.split(r"</t[dh]><t[dh]>", row) for row in rows)
    return [[html.unescape(re.sub(r"<.*?>", "", cell)) for cell in row] for row in cells]


def test_statistics_are_in_the_requested_order():
    fits = [smf.ols(formula, read_sample("grunfeld")).fit() for formula in NESTED[:2]]
    assert read_rows(*NESTED, "--stats", "bic,response_mean,nobs")[-3:] == [
        ["BIC", *(f"{fit.bic:.1f}" for fit in fits)],
        ["Mean of dep. variable", *[f"{read_sample('grunfeld').invest.mean():.3f}"] * 2],
        ["N", "220", "220"],
    ]


@pytest.mark.parametrize(
    ("option", "value", "expected"),
    [
        ("--stats", "nobs,r3", "first_stage_f"),
        ("--add-row", "Controls=No", "1 cell for 2 columns"),
        ("--add-row", "Controls", "LABEL=CELL"),
        ("--add-row", 'Controls="No,Yes', "balanced quotes"),
        ("--drop", "valeu", "'value'"),
        ("--drop", "*", "leaves no estimate"),
    ],
)
def test_invalid_options_are_refused(option, value, expected):
    assert expected in run_failing(2, "compare", *NESTED, option, value)


def test_added_rows_accept_quotes_and_empty_cells():
    rows = read_rows(*NESTED, "--add-row", 'Sample="a, <b>",', "--add-row", '"p = 1"=x, y')
    assert ["Sample", "a, <b>", ""] in rows
    assert ["p = 1", "x", "y"] in rows


def test_drop_applies_to_csv():
    assert set(fit_csv("compare", *NESTED, "--drop", "Intercept,c*").term) == {"value"}


@pytest.mark.parametrize(
    ("effect", "terms", "expected"),
    [
        ("year", "C(year)", "yes"),
        ("year", "C(year, Sum)", "yes"),
        ("year", "i(year, ref=2016)", "yes"),
        ("year", "i(year, ref=[2015, 2016])", "partial"),
        ("year", "i(year, ref=2016, bin=[2016, 2018])", "partial"),
        ("year", "year", "no"),
        ("year", "bs(year, df=4)", "no"),
        ("year", "C(year):exper", "no"),
        ("year", "exper | region:year", "yes"),
        ("region", "region", "yes"),
        ("region:year", "C(year) * region", "yes"),
        ("region:year", "C(year) + region", "no"),
        ("region[exper]", "region * exper", "yes"),
    ],
)
@pytest.mark.parametrize("selection", [(), ("--keep", "educ")])
def test_effect_rows_account_for_dummies(effect, terms, expected, selection):
    rows = read_rows(f"wage ~ educ | {effect}", f"wage ~ educ + {terms}", WAGES, *selection)
    assert [f"{effect} effects", "yes", expected] in rows


def test_dropped_dummies_get_an_effect_row():
    formulas = ("wage ~ educ", "wage ~ C(year)", "wage ~ i(year)", WAGES)
    rows = read_rows(*formulas, "--drop", "year", "--label", "year=Year")
    assert [row for row in rows if "ear" in row[0]] == [["Year effects", "no", "yes", "yes"]]
    assert "effects" not in render_page(*formulas)


def test_journal_table_has_only_requested_tests():
    page = render_page(*NESTED, "--test", "value = 0", "--title", "A & B")
    assert "value = 0" in page and "A &amp; B" in page
    assert "AIC" not in page and "Wald" not in page
    assert page.count("<p ") == 1
    assert "<p " not in render_page(*NESTED, "--no-notes")
    assert "White" in render_page(*NESTED, "--diagnostics")


def test_instrumented_terms_come_first_with_their_first_stage():
    rows = read_rows("Base: wage ~ exper + educ", "wage ~ exper + [educ ~ near_college]", WAGES)
    data = read_sample("wages").dropna(subset=["wage"])
    expected = smf.ols("educ ~ exper + near_college", data).fit().tvalues.near_college ** 2
    assert rows[1:3] == [["", "Base", ""], ["", "OLS", "2SLS"]]
    assert rows[3][0] == "educ"
    assert rows[-1] == ["First-stage F", "", f"{expected:.2f}"]


def test_panel_columns_are_headed_by_their_effects():
    fixed, random = "ols 'invest ~ value | firm'", "gls 'invest ~ value' --errors random"
    rows = read_rows(GRUNFELD, "--model", fixed, "--model", f"{random} --panel firm")
    assert ["", "Fixed effects", "Random effects"] in rows
    assert ["firm effects", "yes", "random"] in rows


def test_ratio_row_names_a_hidden_baseline():
    arguments = ("foodexp ~ income", SAMPLES / "engel.csv", "--methods", "ols,gls")
    assert read_rows(*arguments)[-1][0] == "SE ratio to OLS with hc3 errors, income"
    assert read_rows(*arguments, "--cov", "hc3")[-1][0] == "SE ratio, income"


@pytest.mark.parametrize("response", ["wage", "log(wage)", "wage - hours"])
def test_generated_names_are_not_headers(response):
    rows = read_rows(f"{response} ~ educ", f"{response} ~ exper", WAGES)
    assert rows[0][1:] == ["(1)", "(2)"]
    assert rows[1][0] == "Intercept"


SPELLINGS = (
    "wage ~ educ:exper + lag(hours) + lag(hours, 2) + C(region)",
    "wage ~ exper:educ + lag(hours, 1) + lag(hours, 2) + region",
    *(WAGES, "--time", "year", "--panel", "worker"),
)


def test_spellings_of_a_term_share_a_row():
    rows = read_rows(*SPELLINGS)[1:]
    assert "educ:exper" in [row[0] for row in rows]
    assert all(first == second != "" for _, first, second in rows)


def test_keep_and_drop_match_every_spelling():
    rows = read_rows(*SPELLINGS, "--keep", "lag(hours, 1:2),educ:exper", "--drop", "exper:educ")
    labels = [row[0] for row in rows[1:] if row[0]]
    assert labels[:3] == ["lag(hours)", "lag(hours, 2)", "region effects"]
