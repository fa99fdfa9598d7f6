"""Inferred headers, unnamed columns, --no-header, and metadata below the header."""

import csv

import numpy as np
import openpyxl
import pytest
from support import (
    fit_csv,
    fit_json,
    get_statistic,
    run_cli,
    run_failing,
    run_successfully,
    write_input,
)

from regress_cli.errors import DataError
from regress_cli.headers import Headers
from regress_cli.io.formats import open_reader
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source

Y = [1.5, 4.0, 6.25, 2.0, 3.0, 5.5]
X = [1.0, 2.0, 3.5, 4.0, 5.0, 7.0]
EXPECTED_COEFFICIENTS = np.polyfit(X, Y, 1)[::-1]
DATED_ROWS = "".join(f"2020-01-0{i + 1},{Y[i]},{X[i]}\n" for i in range(6))
NAMED_ROWS = "".join(f"{'abcdef'[i]},{Y[i]},{X[i]}\n" for i in range(6))
EUROPEAN_ROWS = DATED_ROWS.replace(",", ";").replace(".", ",")


def write_workbook(text):
    workbook = openpyxl.Workbook()
    for row in csv.reader(text.splitlines()):
        workbook.active.append(row)
    workbook.save("data.xlsx")
    return "data.xlsx"


def infer_names(path, **options):
    return open_reader(Source(path), InputOptions(**options)).headers.names


def assert_coefficients(result):
    assert result["nobs"] == len(Y)
    np.testing.assert_allclose(get_statistic(result, "estimate"), EXPECTED_COEFFICIENTS)


@pytest.mark.parametrize("write", [write_input, write_workbook])
@pytest.mark.parametrize(
    ("preamble", "expected"),
    [
        ("t,y,x\n", "t"),
        ("Returns\nFrom Smith and Sons, Inc.\n\n,y,x\n", "column_1"),
        ('"Data Source","Survey",\n\n"Updated","2020-05-28",\n\nt,y,x\n', "t"),
        ("Survey,,\n,,\nt,y,x\n", "t"),
        ("Price,y,x\nTicker,A,A\nDate,,\n", "Date"),
    ],
)
def test_header_is_inferred_below_titles(write, preamble, expected):
    assert infer_names(write(preamble + DATED_ROWS)) == [expected, "y", "x"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t;y;x\n" + EUROPEAN_ROWS, ["t", "y", "x"]),
        ("a,b\t2001\t2002\nu,v\t1\t2\nw,z\t3\t4\n", ["a,b", "2001", "2002"]),
        ("y x\n1 2\n3 4\n", ["y", "x"]),
        ("# y x\n1 2\n3 4\n", ["y", "x"]),
        ("y,x,\n1,2,\n3,4,\n", ["y", "x"]),
        ("y,x\n1,2,\n3,4,\n", ["y", "x"]),
        ("name\nAnn Lee\nBob Day\nCy Poe\n", ["name"]),
        ("y\n1,5\n2\n3\n4\n", ["y"]),
        ("name,city\nAnn B Lee,Rome\nBob C Day,Oslo\n", ["name", "city"]),
    ],
)
def test_delimiter_is_inferred(text, expected):
    assert infer_names(write_input(text)) == expected


def test_table_option_needs_no_names():
    path = write_input(f"Monthly\n,y,x\n{DATED_ROWS}\nAnnual\n,a,b\n{DATED_ROWS}")
    assert infer_names(path, table=2) == ["column_1", "a", "b"]


@pytest.mark.parametrize("rows", [DATED_ROWS, NAMED_ROWS, EUROPEAN_ROWS])
def test_no_header_remedy_succeeds(rows):
    path = write_input(rows)
    with pytest.raises(DataError, match="--no-header"):
        infer_names(path)
    assert "--no-header" in run_failing(3, "ols", "column_2 ~ column_3", path)
    assert_coefficients(fit_json("ols", "column_2 ~ column_3", path, "--no-header"))


def test_no_header_applies_to_workbooks():
    path = write_workbook(NAMED_ROWS)
    assert_coefficients(fit_json("ols", "column_2 ~ column_3", path, "--no-header"))


def test_row_with_empty_cells_is_not_a_header_of_positional_names():
    path = write_input(NAMED_ROWS + "g,,\n" + NAMED_ROWS)
    assert "--no-header" in run_failing(3, "ols", "column_2 ~ column_3", path)


def test_unnamed_column_is_excluded_from_dot_and_echoed_unnamed():
    path = write_input(",y,x\n" + DATED_ROWS)
    assert_coefficients(fit_json("ols", "y ~ .", path, "--time", "column_1"))
    assert run_successfully("ols", "y ~ x", path, "--show", "rows", "-f", "csv").startswith(
        (",y,x", '"",y,x')
    )


def test_r_row_names_are_column_1():
    rows = "".join(f'"{i + 1}",{Y[i]},{X[i]}\n' for i in range(6))
    table = fit_csv("ols", "y ~ column_1", write_input('"y","x"\n' + rows))
    np.testing.assert_allclose(table["estimate"], np.polyfit(range(1, 7), Y, 1)[::-1])


def test_positional_name_does_not_shadow_a_header():
    assert Headers(["", "column_1"]).names == ["column_1_2", "column_1"]


@pytest.mark.parametrize("write", [write_input, write_workbook])
@pytest.mark.parametrize(
    ("metadata", "rows"),
    [
        ("Decimals,4,2\nUnit,USD,EUR\n", DATED_ROWS),
        ("Decimals,4,2\n" * 9, DATED_ROWS),
        ("Base year 2015,index,index\nDecimals,4,2\n", DATED_ROWS),
        ("Ticker,A,A\nDate,,\n", DATED_ROWS),
        (",kg,%\n", NAMED_ROWS),
        ("unit,m2,US$\nsource,our survey,\n", NAMED_ROWS),
    ],
)
def test_metadata_is_skipped_and_counted(write, metadata, rows):
    path = write("t,y,x\n" + metadata + rows)
    result = fit_json("ols", "y ~ x", path)
    assert_coefficients(result)
    assert result["rows"]["skipped"] == metadata.count("\n")
    process = run_cli("ols", "y ~ x", path)
    assert "units or metadata" in process.out + process.err


@pytest.mark.parametrize("cells", ["<0.5,<0.5", "abc,2", "12abc,3x", "#DIV/0!,#DIV/0!"])
def test_first_row_with_invalid_values_is_not_metadata(cells):
    path = write_input(f"t,y,x\nz,{cells}\n{NAMED_ROWS}")
    assert "line 2" in run_failing(3, "ols", "y ~ x", path)


@pytest.mark.parametrize("row", [",1,2", "NA,1,2", "2019-12-31,NA,NA", "2019-12-31,,"])
def test_first_row_with_missing_values_is_not_metadata(row):
    result = fit_json("ols", "y ~ x", write_input(f"t,y,x\n{row}\n{DATED_ROWS}"))
    assert (result["rows"]["read"], result["rows"].get("skipped", 0)) == (7, 0)


@pytest.mark.parametrize("template", ["${}", "US${}", "CHF {}", "{} EUR", "{}%", "({})", "{}K"])
def test_decorated_numbers_are_not_metadata_or_footnotes(template):
    lines = [f"{'abcdef'[i]},{template.format(Y[i])}\n" for i in range(6)]
    path = write_input("t,y\n,amount\n" + "".join(lines[:-1]) + "\n" + lines[-1])
    reader = open_reader(Source(path), InputOptions())
    chunks = reader.read_chunks({1: lambda: ""}, lambda chunk: chunk.columns[1].to_list())
    assert [cell for _, cells in chunks for cell in cells] == list(map(template.format, Y))


def test_second_header_line_names_the_index_despite_trailing_separators():
    text = "Price,y,x\nTicker,7203.T,7203.T\nDate,,\n" + DATED_ROWS
    assert infer_names(write_input(text.replace("\n", ",\n"))) == ["Date", "y", "x"]


def test_error_below_multiline_metadata_has_its_line_number():
    text = f't,y,x\nComment,"two\nlines",\n\nUnit,kg,m\n{DATED_ROWS}2020-02-01,bad,1\n'
    assert "line 12" in run_failing(3, "ols", "y ~ x", write_input(text))


@pytest.mark.parametrize(
    "text",
    [
        " y | x | z\n---+---+---\n 1.5 | 2 | 3\n 2.5 | 7 | 1\n(2 rows)\n",
        "+---+\n| y | x | z |\n+---+\n| 1.5 | 2 | 3 |\n| 2.5 | 7 | 1 |\n+---+\n",
        "# Prices, daily, net\n# Made in 2020, 1, 2\ny,x,z\n1.5,2,3\n2.5,7,1\n",
        "Prices, daily\nEUR, net\n\ny;x;z\n1,5;2;3\n2,5;7;1\n",
    ],
)
def test_header_is_inferred_among_rules_and_titles_with_commas(text):
    summary = fit_csv("describe", write_input(text)).set_index("column")
    assert summary.loc[["y", "x", "z"], "mean"].tolist() == pytest.approx([2, 4.5, 2])


def test_second_header_in_another_order_is_named():
    path = write_input("y,x\n1,2\n3,5\n4,4\nx,y\n7,8\n9,1\n")
    assert "line 5" in (message := run_failing(3, "ols", "y ~ x", path))
    assert "second header" in message and "--na" not in message
