"""Unusual characters in file names, headers and cells."""

import csv
import io
import os
from xml.etree import ElementTree

import pytest
from support import fit_json, run_cli, run_successfully, write_input

FORMATS = ["table", "json", "csv", "markdown", "latex", "html"]


def save_with_notes(notes, header="note"):
    return write_input(
        {header: notes, "x": range(len(notes)), "y": [i**2 for i in range(len(notes))]}
    )


def round_trip_notes(notes):
    output = run_successfully("ols", "y ~ x", save_with_notes(notes), "--show", "rows")
    return [row["note"] for row in csv.DictReader(io.StringIO(output))]


def test_csv_leaves_cells_that_are_not_formulas_unchanged():
    notes = ["a", "-", "--", " - ", "+", "=", "@", "+/-", "-.", "-5%", "-$1,200.50", "-3,5 €"]
    assert round_trip_notes(notes) == notes


def test_csv_protects_every_formula():
    notes = ["=1", "-1+2", "+A1", "-x", "@SUM(A1)", " =A1", "\t=A1", "--1", "-(1)", '=""', "-$A$1"]
    assert round_trip_notes(notes) == ["'" + note for note in notes]


def test_rows_give_the_same_fit_as_their_input():
    data = write_input("y,x\n1,-\n2,1\n4,2\n5,4\n9,5\n")
    rows = write_input(
        run_successfully("ols", "y ~ x", data, "--na", "-", "--show", "rows"), "rows.csv"
    )
    first, second = (fit_json("ols", "y ~ x", file, "--na", "-") for file in (data, rows))
    assert first["coefficients"] == second["coefficients"]


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("header", ["^x.*$", "*"])
def test_a_header_is_never_a_pattern(output_format, header):
    data = save_with_notes(["first", "second"] * 4, header)
    for options in (["--show", "rows"], ["--by", header, "--show", "coefficients"]):
        assert "second" in run_successfully("ols", "y ~ x", data, *options, "-f", output_format)


@pytest.mark.parametrize("output_format", FORMATS)
def test_a_file_name_need_not_be_utf8(output_format):
    data = write_input("y,x\n1,1\n3,2\n2,4\n5,5\n4,-1\n", os.fsdecode(b"caf\xe9.csv"))
    figure = os.fsdecode(b"\xff.svg")
    result = run_cli("ols", "y ~ log(x)", data, "-f", output_format, "--plot", figure)
    assert result.status == 0
    assert r"caf\xe9.csv" in result.err
    assert os.path.exists(figure)
    if output_format == "json":
        assert r"caf\\xe9.csv" in result.out


@pytest.mark.parametrize("options", [[], ["--by", "g"], ["--by", "g", "--expanding"]])
def test_an_svg_is_well_formed_whatever_the_names(options):
    name = "x\uffff\ufffe\x01--z"
    groups = [f"a{name}", f"b{name}"] * 6
    data = write_input({name: range(12), "g": groups, "y": [i**2 % 7 for i in range(12)]})
    run_successfully("ols", f"y ~ `{name}`", data, *options, "--plot", "a.svg")
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
