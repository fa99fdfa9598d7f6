"""Labels, titles and notes in summaries, descriptions and figures."""

from pathlib import Path

import pytest
from support import (
    SAMPLES,
    fit_json,
    read_sample,
    run_cli,
    run_failing,
    run_successfully,
    write_input,
)

from regress_cli.output.labels import Labeler

WAGES = SAMPLES / "wages.csv"
MODEL = ("ols", "log(wage) ~ educ + exper | year", WAGES)
LABELS = {"x": "Size", "year": "Year", "g": "Group", "log": "Timber", "k": "K", "I(x > 1)": "Big"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("x", "Size"),
        ("x2", "x2"),
        ("max x", "max x"),
        ("g[T.x]", "Group = x"),
        ("other[T.x]", "other[T.x]"),
        ("C(year)[T.2016]", "Year = 2016"),
        ("C(year, Sum)[S.2016]", "C(Year, Sum)[S.2016]"),
        ("g[T.a:b]:x", "Group = a:b × Size"),
        ("a:b", "a:b"),
        ("log(x)", "log(Size)"),
        ("lag(x, k=2)", "lag(Size, k=2)"),
        ("x ** 2", "Size ** 2"),
        ("poly(x, 2)[1]", "poly(Size, 2)[1]"),
        ("I(g == 'x')", "I(Group == 'x')"),
        ("I(x > 1):year", "Big × Year"),
        ("g[year]", "Group[Year]"),
    ],
)
def test_labels_apply_within_terms(name, expected):
    assert Labeler(LABELS, columns=["max x"], effects=["g[year]"])(name) == expected


def test_summary_has_labels_and_title_without_notes():
    path = write_input("# comment\nwage = Pay\neduc=Ignored\nyear=Wave\nabsent=A\n", "labels.txt")
    options = ("--labels", path, "--label", "educ=Schooling", "--title", "Returns", "--no-notes")
    process = run_cli(*MODEL, *options)
    assert process.out.split()[0] == "Returns"
    assert all(text in process.out for text in ("log(Pay)", "\nSchooling ", "Wave (8)"))
    assert "Notes" not in process.out
    assert "absent" not in process.err


def test_json_keeps_names():
    Path("labels.txt").write_text("educ=Schooling")
    result = fit_json(*MODEL, "--labels", "labels.txt", "--plot", "fit.svg")
    assert list(result["coefficients"]) == ["educ", "exper"]
    assert "Schooling" in Path("fit.svg").read_text()


def test_unknown_name_warns_with_a_suggestion():
    error = run_cli(*MODEL, "--label", "eduk=Schooling", "--label", "wage=Pay").err
    assert "'eduk' matches no variable or term; did you mean 'educ'?" in error
    assert "'wage'" not in error


def test_label_without_a_name_is_refused():
    assert "NAME=LABEL" in run_failing(2, *MODEL, "--label", "Schooling")


def test_file_labels_replace_names_except_in_plain_text():
    data = read_sample("wages")[["wage", "educ"]]
    data.to_stata("wages.dta", write_index=False, variable_labels={"educ": "Schooling"})
    text = run_successfully("ols", "wage ~ educ", "wages.dta")
    assert "\neduc " in text
    assert "educ = Schooling" in text
    assert "| Schooling |" in run_successfully("ols", "wage ~ educ", "wages.dta", "-f", "markdown")


def test_description_has_labels_and_title():
    options = ("--label", "educ=Schooling", "--title", "Sample", "-f", "markdown")
    text = run_successfully("describe", WAGES, "--columns", "educ,wage", *options)
    assert "Sample" in text.splitlines()[0]
    assert "| Schooling |" in text


@pytest.mark.parametrize(
    "options", [(), ("--by", "firm"), ("--time", "year", "--by", "firm", "--window", 10)]
)
def test_figure_has_labels_and_title(options):
    model = ("ols", "invest ~ value", SAMPLES / "grunfeld.csv", "-f", "table", *options)
    run_successfully(*model, "--label", "value=Worth", "--title", "Outlays", "--plot", "fit.svg")
    figure = Path("fit.svg").read_text()
    assert "Worth" in figure
    assert "Outlays" in figure


def test_summary_has_the_sample_period():
    model = ("ols", "invest ~ lag(value)", SAMPLES / "grunfeld.csv", "--panel", "firm")
    assert "Sample Period:     1936 to 1954" in run_successfully(*model, "--time", "year")
    assert "Sample Period" not in run_successfully(*MODEL)


def test_forest_plot_has_model_titles():
    models = ("--model", "Base: ols 'wage ~ educ'", "--model", "ols 'wage ~ educ + exper'")
    run_successfully("compare", WAGES, *models, "--plot", "forest.svg")
    figure = Path("forest.svg").read_text()
    assert "(1) Base" in figure
    assert "(2) OLS" in figure
