"""Each kind of result gets its own figure."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES, run_successfully, write_input

ENGEL, FUND = SAMPLES / "engel.csv", SAMPLES / "fund.csv"
GRUNFELD, MACRO = SAMPLES / "grunfeld.csv", SAMPLES / "macro.csv"


def read_figure_text(*arguments):
    """matplotlib draws text as outlines, and names it in a comment."""
    run_successfully(*arguments, "--plot", "figure.svg")
    comments = re.findall(r"<!-- (.*?) -->", Path("figure.svg").read_text("utf-8"))
    return html.unescape("\n".join(comments))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("ols", "foodexp ~ income", ENGEL), ["Data and fit", "Residuals", "quantile", "0.4852"]),
        (("gls", "foodexp ~ income", ENGEL), ["Error variance", "Whitened residual"]),
        (
            ("gls", "infl ~ unemp", MACRO, "--errors", "ar1"),
            ["autocorrelations", "before", "after"],
        ),
        (("sur", "infl ~ unemp", "tbilrate ~ m1", MACRO), ["correlations", "tbilrate", "1.00"]),
        (("wls", "fund ~ stocks", FUND, "--expanding", "--decay", 0.9), ["stocks", "decay 0.9"]),
        (("ols", "invest ~ value", GRUNFELD, "--by", "firm"), ["by firm", "Chrysler"]),
        (("compare", "foodexp ~ income", ENGEL, "--methods", "ols,gls"), ["(1) OLS", "(2) GLS"]),
    ],
    ids=["fit", "variance", "autocorrelation", "system", "windows", "groups", "comparison"],
)
def test_figure_has_the_panels_for_its_result(arguments, expected):
    figure_text = read_figure_text(*arguments)
    assert [text for text in expected if text not in figure_text] == []


@pytest.mark.parametrize(("name", "signature"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF")])
def test_the_same_input_gives_the_same_bytes(name, signature):
    def render_figure():
        run_successfully("sur", "infl ~ unemp", "tbilrate ~ m1", MACRO, "--plot", name)
        return Path(name).read_bytes()

    first = render_figure()
    assert first.startswith(signature)
    assert render_figure() == first


def test_many_rows_give_a_density_plot_and_names_are_not_mathtext():
    x, noise = np.random.default_rng(0).normal(size=(2, 30_000))
    figure_text = read_figure_text("ols", "y ~ `$x^_$`", write_input({"$x^_$": x, "y": x + noise}))
    assert "30,000 rows; darker is denser" in figure_text
    assert "$x^_$" in figure_text
