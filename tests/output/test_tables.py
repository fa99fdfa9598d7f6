"""Tables in each format, --show, and comparisons."""

import csv
import html
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import (
    REGRESS,
    SAMPLES,
    fit_csv,
    fit_json,
    read_sample,
    run_failing,
    run_successfully,
    write_input,
)

ENGEL, WAGES = SAMPLES / "engel.csv", SAMPLES / "wages.csv"
GRUNFELD, STOCKS = SAMPLES / "grunfeld.csv", SAMPLES / "stocks.csv"
FORMATS = ("table", "json", "csv", "markdown", "latex", "html")
LONG_NAME = "household_disposable_income_before_taxes_and_transfers_in_fr"
LABELS = [
    "=1+1",
    "<b>x",
    "50% & a_b",
    "[bold]z",
    "a|b",
    "$\\input{x}^~#",
    "\x1b[31m",
    "Δβ ≥ 0",
    "*",
]


def save_labeled_data():
    rng = np.random.default_rng(0)
    row_count = 10 * len(LABELS)
    return write_input(
        {"g": LABELS * 10, "x": rng.normal(size=row_count), "y": rng.normal(size=row_count)}
    )


def get_row_values(text, label):
    """The values in the first line that starts with `label`."""
    line = next(line for line in text.splitlines() if line.startswith(label + "  "))
    return line.removeprefix(label).split()


def test_summary_matches_statsmodels():
    expected = smf.ols("foodexp ~ income", read_sample("engel")).fit().summary().as_text()
    actual = run_successfully("ols", "foodexp ~ income", ENGEL)
    for label in ("Intercept", "income", "Omnibus:", "Skew:"):
        assert get_row_values(actual, label) == get_row_values(expected, label)
    assert re.search(rf"Pearson's r: +{read_sample('engel').corr().iloc[0, 1]:.3f}", actual)


@pytest.mark.parametrize(
    "arguments",
    [
        ("ols", f"{LONG_NAME} ~ exper + region | year", "--cluster", "worker"),
        ("ols", f"exper ~ {LONG_NAME}", "--diagnostics", "--test", f"{LONG_NAME} = 1"),
        ("wls", f"exper ~ {LONG_NAME}", "--weights", "hours"),
        ("gls", f"exper ~ {LONG_NAME}"),
        ("iv", f"exper ~ [{LONG_NAME} ~ educ + hours]"),
        ("sur", f"{LONG_NAME} ~ educ", f"exper ~ {LONG_NAME}"),
        (
            "compare",
            f"exper ~ {LONG_NAME}",
            f"exper ~ {LONG_NAME} + educ",
            "--methods",
            "ols,gls",
            "--stars",
        ),
        ("compare", f"{LONG_NAME} ~ educ", f"{LONG_NAME} ~ educ + exper"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_long_name_is_not_truncated_within_80_columns(arguments):
    text = run_successfully(
        *arguments, write_input(read_sample("wages").rename(columns={"wage": LONG_NAME}))
    )
    assert LONG_NAME in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("scale", [1e-30, 1e-9, 1e-4, 1e7, 1e15])
def test_estimates_keep_their_digits_at_any_scale(scale):
    engel = read_sample("engel").assign(foodexp=lambda d: d.foodexp * scale)
    expected = smf.ols("foodexp ~ income", engel).fit()
    actual = get_row_values(
        run_successfully("ols", "foodexp ~ income", write_input(engel)), "income"
    )
    assert float(actual[0]) == pytest.approx(expected.params.income, rel=5e-3, abs=0)
    assert float(actual[1]) == pytest.approx(expected.bse.income, rel=5e-2, abs=0)


def test_rounding_keeps_integer_digits():
    expected = smf.ols("invest ~ value", read_sample("grunfeld")).fit()
    text = run_successfully("ols", "invest ~ value", GRUNFELD, "--show", "fit", "-f", "table")
    assert get_row_values(text, "rss") == [f"{expected.ssr:.0f}"]
    assert get_row_values(text, "f_p_value") == [f"{expected.f_pvalue:.6g}"]


def test_a_named_equation_keeps_its_name():
    assert "\nc: car_a ~ auto\n" in run_successfully(
        "sur", "oil_a ~ energy", "c: car_a ~ auto", STOCKS
    )


def test_a_system_shows_the_correlation_of_its_residuals():
    stocks = read_sample("stocks")
    residuals = [smf.ols(f, stocks).fit().resid for f in ("oil_a ~ energy", "car_a ~ auto")]
    text = run_successfully("sur", "oil_a ~ energy", "car_a ~ auto", STOCKS)
    assert get_row_values(text, "(2) car_a") == [f"{np.corrcoef(residuals)[0, 1]:.2f}", "1.00"]


TEXT_TABLES = [
    ("ols", "y ~ 0 + g"),
    ("ols", "y ~ x", "--by", "g"),
    ("ols", "y ~ x", "--by", "g", "--show", "fit"),
    ("ols", "y ~ x", "--show", "rows"),
    ("compare", "y ~ 0 + g", "y ~ 0 + g + x", "--stars"),
]


@pytest.mark.parametrize("arguments", TEXT_TABLES, ids=" ".join)
def test_labels_survive_escaping(arguments):
    data = save_labeled_data()
    plain, page, markdown = (
        run_successfully(*arguments, data, "-f", name) for name in ("table", "html", "markdown")
    )
    assert "\x1b" not in plain + page + markdown
    assert "<b>" not in page + markdown
    assert "a\\|b" in markdown
    for label in (label for label in LABELS if label.isprintable()):
        assert label in plain
        assert label in html.unescape(page)
        assert label in html.unescape(re.sub(r"\\(.)", r"\1", markdown))


ESCAPES = {
    "latex": {
        **{char: "\\" + char for char in "&%$#_{}"},
        **{char: "{" + char + "}" for char in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "≥": r"$\geq$",
        "λ": r"$\lambda$",
        "Δ": r"$\Delta$",
        "\x1b": r"\textbackslash{}x1b",
    },
    "html": {char: html.escape(char) for char in '&<>"'} | {"\x1b": r"\x1b"},
    "markdown": {
        **{char: "\\" + char for char in "\\`*_[]|~$"},
        **{char: html.escape(char) for char in "&<>"},
        "\x1b": r"\\x1b",
    },
}


@pytest.mark.parametrize("output_format", ESCAPES)
@pytest.mark.parametrize(
    "arguments",
    [
        *TEXT_TABLES,
        ("ols", "y ~ 0 + g", "--show", "covariance"),
        ("ols", "y ~ x", "--by", "g", "--show", "coefficients"),
    ],
    ids=" ".join,
)
def test_every_special_character_is_escaped(arguments, output_format):
    """Covers titles, headers and cells: each label appears escaped, and never unescaped."""
    escapes = ESCAPES[output_format]
    groups = [f"Q{index}Q{char}Z" for index, char in enumerate(escapes)] * 5
    x, y = np.random.default_rng(0).normal(size=(2, len(groups)))
    text = run_successfully(
        *arguments, write_input({"g": groups, "x": x, "y": y}), "-f", output_format
    )
    expected = {(str(index), escaped) for index, escaped in enumerate(escapes.values())}
    assert set(re.findall(r"Q(\d+)Q(.*?)Z", text)) == expected


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [("latex", r"a\textless{}b"), ("html", "a&lt;b"), ("markdown", "a&lt;b")],
)
def test_notes_are_escaped(output_format, expected):
    data = write_input(read_sample("grunfeld").rename(columns={"firm": "a<b"}))
    text = run_successfully("ols", "invest ~ value", data, "--cluster", "a<b", "-f", output_format)
    assert expected in text.partition("Standard errors are")[2]
    assert "a<b" not in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles():
    data = save_labeled_data()
    tables = [run_successfully(*arguments, data, "-f", "latex") for arguments in TEXT_TABLES]
    tables.append(run_successfully("sur", "oil_a ~ energy", "car_a ~ auto", STOCKS, "-f", "latex"))
    body = "\n".join(tables)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n", "utf-8")
    process = subprocess.run(
        ["pdflatex", "-draftmode", "-halt-on-error", "paper"], capture_output=True
    )
    assert process.returncode == 0, process.stdout[-800:]


def test_csv_escapes_formulas_but_not_numbers():
    cells = ["=1+1", "@x", "-x", "+a", "-1.5", "-1e-3", "plain"]
    data = write_input({"note": cells, "x": range(7), "y": [1, 3, 2, 5, 4, 8, 7]})
    rows = csv.DictReader(io.StringIO(run_successfully("ols", "y ~ x", data, "--show", "rows")))
    assert [row["note"] for row in rows] == ["'" + cell for cell in cells[:4]] + cells[4:]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("show", ["coefficients", "fit", "covariance", "rows"])
def test_each_table_comes_in_each_format(show, name):
    text = run_successfully(
        "sur", "oil_a ~ energy", "car_a ~ auto", STOCKS, "--show", show, "-f", name
    )
    expected = {"coefficients": "estimate", "fit": "nobs", "covariance": "energy", "rows": "fitted"}
    assert expected[show] in text
    if name == "json":
        assert all(isinstance(json.loads(line), dict) for line in text.splitlines())


def test_shown_tables_match_statsmodels():
    arguments = ("ols", "invest ~ value + capital", GRUNFELD, "--show")
    expected = smf.ols(arguments[1], read_sample("grunfeld")).fit()
    assert_allclose(fit_csv(*arguments, "coefficients").std_error, expected.bse)
    assert_allclose(fit_csv(*arguments, "covariance").set_index("term"), expected.cov_params())
    assert_allclose(fit_csv(*arguments, "fit")[["r2", "aic"]], [[expected.rsquared, expected.aic]])
    rows, influence = fit_csv(*arguments, "rows"), expected.get_influence()
    assert_allclose(rows.residual, expected.resid)
    assert_allclose(rows.leverage, influence.hat_matrix_diag)
    assert_allclose(rows.cooks_d, influence.cooks_distance[0])


def test_rows_keep_their_order_and_text():
    lines = ["id,t,x,y", "007,4,1.50,2", "008,3,NA,3", "009,2,3e0,5", "010,1,4,9", "011,0,6,9"]
    text = run_successfully(
        "ols", "y ~ x", write_input("\n".join(lines)), "--time", "t", "--show", "rows"
    )
    assert [line.rsplit(",", 4)[0] for line in text.splitlines()] == lines
    assert text.splitlines()[2].endswith(",,,,")


def test_rows_feed_a_second_fit_through_a_pipe():
    command = [REGRESS, "ols", "--show", "rows"]
    first = subprocess.check_output([*command, "foodexp ~ income"], input=ENGEL.read_bytes())
    second = subprocess.check_output([*command, "residual ~ fitted"], input=first)
    rows = list(csv.DictReader(io.StringIO(second.decode())))
    assert len(rows) == 235
    # Residuals are orthogonal to fitted values.
    assert_allclose([float(row["fitted_2"]) for row in rows], 0, atol=1e-9)


def test_a_group_column_is_renamed_on_a_name_collision():
    data = write_input(read_sample("grunfeld").rename(columns={"firm": "term"}))
    actual = fit_csv("ols", "invest ~ value", data, "--by", "term")
    assert actual.iloc[0, :2].to_dict() == {"term_2": "American Steel", "term": "Intercept"}


def test_comparison_is_a_journal_table():
    formulas = ("invest ~ value", "invest ~ value + capital", "invest ~ value + capital | firm")
    options = ("--stars", "--keep", "capital", "--digits", 4)
    text = run_successfully("compare", *formulas, GRUNFELD, *options)
    fits = [
        smf.ols(formula, read_sample("grunfeld")).fit()
        for formula in (formulas[1], formulas[1] + " + firm")
    ]
    assert get_row_values(text, "capital") == [f"{model.params.capital:.4f}***" for model in fits]
    assert all(f"({model.bse.capital:.4f})" in text for model in fits)
    assert get_row_values(text, "firm effects") == ["no", "no", "yes"]
    assert get_row_values(text, "N") == ["220"] * 3
    assert f"{fits[0].tvalues.capital ** 2:.3f}" in get_row_values(text, "(1) against (2), Wald")
    assert "(2) against (3)" not in text and "\nvalue" not in text


def test_decimal_points_align():
    text = run_successfully(
        "compare", "log(wage) ~ educ", "log(wage) ~ educ + exper", WAGES, "--stars"
    )
    estimates = text.split("-\n")[1].splitlines()[:6]
    assert len({line.rindex(".") for line in estimates}) == 1


def test_comparison_includes_requested_diagnostics():
    text = run_successfully("compare", "wage ~ educ", "wage ~ educ + exper", WAGES, "--diagnostics")
    assert "(2) White" in text and "VIF, exper" in text


def test_keep_takes_levels_patterns_and_terms_that_one_group_lacks():
    arguments = ("compare", "wage ~ region", "wage ~ region + educ + exper", WAGES, "--keep")
    levels = [f"region[T.{name}]" for name in ("north", "south", "west")]
    assert fit_csv(*arguments, "e*,region").query("model == 2").term.tolist() == [
        "educ",
        "exper",
        *levels,
    ]
    assert "'educ'" in run_failing(2, *arguments, "educc")
    collinear = ("wage ~ educ", "wage ~ educ + I(2 * educ)", WAGES, "-f", "csv")
    assert "omitted" in run_failing(2, "compare", *collinear, "--keep", "I(2*educ)")
    split = ("--by", "near_college", "--where", "near_college == 1 or region != 'west'")
    assert run_successfully(*arguments, "region[T.west]", *split).count("region[T.west]") == 1


def test_gls_is_measured_against_robust_ols():
    actual = fit_json("compare", "foodexp ~ income", ENGEL, "--methods", "ols,gls")
    [ratio] = actual["std_error_ratios"]
    robust = smf.ols("foodexp ~ income", read_sample("engel")).fit(cov_type="HC3").bse.income
    std_error = actual["models"][1]["coefficients"]["income"]["std_error"]
    assert ratio["ratios"]["income"] == pytest.approx(std_error / robust)
    assert "hc3" in ratio["baseline"]
