"""CSV lines that are copied whole give the same output as lines that are split into cells."""

import itertools

import polars as pl
import pytest
from support import run_successfully, write_input

from regress_cli.io.verbatim import VerbatimParser
from regress_cli.output import csv

ROWS = ["y,x,note", *(f"{i * i % 7},-{i}.5e-01,n{i}" for i in range(8))]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "row",
    ["1,2, é ", "1,,", ",,", "", "1,2", "1,2,a,", '1,2,"a"', "1,2,=A1", "1,2, -E5", "1,2,-1e+1+A1"],
)
def test_verbatim_lines_equal_split_lines(monkeypatch, row, newline):
    file = write_input(newline.join([*ROWS[:5], row, *ROWS[5:], ""]))
    arguments = ("ols", "y ~ x", file, "--show", "rows", "--format", "csv", "--pad-rows")
    actual = run_successfully(*arguments)
    monkeypatch.setattr(VerbatimParser, "_read_plain_lines", lambda self, text: None)
    assert actual == run_successfully(*arguments)


def test_prefilter_matches_every_formula_with_a_letter():
    tails = itertools.chain.from_iterable(itertools.product("1.e-A", repeat=n) for n in range(7))
    cells = pl.Series(["-" + "".join(tail) for tail in tails])
    formulas = cells.filter((csv._protect_formulas(cells) != cells) & cells.str.contains("[eA]"))
    assert len(formulas) > 1000
    assert formulas.str.contains(csv._LINE_CANDIDATE).all()
    assert ("1," + formulas + ",1").str.contains(csv._LINE_CANDIDATE).all()
