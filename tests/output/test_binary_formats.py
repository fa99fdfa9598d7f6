"""Word, Excel and Parquet output, read back with other libraries."""

import os
import pty
import subprocess
from datetime import UTC, date, datetime
from pathlib import Path
from zipfile import ZipFile

import docx
import numpy as np
import openpyxl
import polars as pl
import pytest
from support import REGRESS, SAMPLES, fit_json, run_failing, run_successfully, write_input

import regress_cli
from regress_cli.errors import UsageError
from regress_cli.output.column_types import iter_typed_parts
from regress_cli.results.table_stream import TableStream

GRUNFELD = SAMPLES / "grunfeld.csv"
FIT = ("ols", "invest ~ value", GRUNFELD)
COMPARISON = ("compare", "invest ~ value", "invest ~ value + capital", GRUNFELD, "--stars")
TEXTS = ["=1+1", "{=A1}", "mailto:a", "<r>a & b</r>", "007", "a\x07b"]


def simulate_columns(row_count):
    return dict(zip("yx", np.random.default_rng(1).normal(size=(2, row_count)), strict=True))


def read_sheet(*arguments):
    run_successfully(*arguments, "-o", "t.xlsx")
    return openpyxl.load_workbook("t.xlsx").active


def read_word_document(*arguments):
    run_successfully(*arguments, "-o", "t.docx")
    return docx.Document("t.docx")


def read_parquet(*arguments):
    run_successfully(*arguments, "-o", "t.parquet")
    return pl.read_parquet("t.parquet")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", " -2"], [1, None, -2]),
        ([None, "1", "2.5"], [None, 1.0, 2.5]),
        (["1", "NA", "007"], None),
        (["1", "2", "a"], None),
        (["1", "12345678901234567890"], None),
        (["NA", None], None),
        (["True", "false"], [True, False]),
        (["2020-01-31", ""], [date(2020, 1, 31), None]),
        (["2020-01-31", "2020-02-30"], None),
        (["2020-01-31", "2020-02-01 09:30"], [datetime(2020, 1, 31), datetime(2020, 2, 1, 9, 30)]),
        (["2020-01-31T09:00:00+01:00"], [datetime(2020, 1, 31, 8, tzinfo=UTC)]),
        (["2020-01-31T09:00:00Z", "2020-01-31T09:00:00"], None),
        (["1/2/2020"], None),
    ],
)
def test_every_part_determines_the_column_type(cells, expected):
    parts = [pl.DataFrame({"0": [cell]}, {"0": pl.String}) for cell in cells]
    actual = pl.concat(iter_typed_parts(TableStream(["a"], parts, 1)))["0"].to_list()
    expected = expected or cells
    assert actual == expected
    assert list(map(type, actual)) == list(map(type, expected))


def test_workbook_has_exact_numbers_with_stars_and_brackets_as_formats():
    rows = list(read_sheet(*COMPARISON).rows)
    index = [row[0].value for row in rows].index("value")
    estimate, error = rows[index][1], rows[index + 1][1]
    expected = fit_json(*COMPARISON[:-1])["models"][0]["coefficients"]["value"]
    assert (estimate.value, error.value) == (expected["estimate"], expected["std_error"])
    assert '"***"' in estimate.number_format
    assert error.number_format.startswith('"("0.0')


def test_user_text_stays_text():
    arguments = ("ols", "y ~ x", write_input(simulate_columns(6) | {"g": TEXTS}), "--show", "rows")
    expected = [text.replace("\x07", r"\x07") for text in TEXTS]
    sheet = read_sheet(*arguments)
    assert [(c.value, c.data_type) for c in sheet["C"][1:]] == [(text, "s") for text in expected]
    assert sheet.freeze_panes == "A2"
    [table] = read_word_document(*arguments).tables
    assert [cell.text for cell in table.columns[2].cells[1:]] == expected
    assert read_parquet(*arguments)["g"].to_list() == TEXTS


def test_word_table_repeats_its_header_and_aligns_on_the_point():
    table = read_word_document(*COMPARISON).tables[0]
    assert "w:tblHeader" in table.rows[0]._tr.xml
    [row] = (row for row in table.rows if row.cells[0].text == "value")
    assert row.cells[1].text == "0.141***"
    assert 'w:val="decimal"' in row.cells[1]._tc.xml


def test_wide_word_table_is_split_on_a_landscape_page():
    document = read_word_document("ols", "invest ~ C(year)", GRUNFELD, "--show", "covariance")
    assert document.sections[0].page_width > document.sections[0].page_height
    assert len(document.tables) > 1
    assert sum(len(table.columns) - 1 for table in document.tables) == 20


def test_windows_have_dates_and_typed_groups():
    days = [f"{day}/01/2020" for day in range(13, 19)]
    path = write_input(simulate_columns(12) | {"day": days * 2, "g": [1] * 6 + [2] * 6})
    arguments = ("ols", "y ~ x", path, "--time", "day", "--by", "g", "--window", 6)
    expected = [(1, date(2020, 1, 18)), (2, date(2020, 1, 18))]
    assert read_parquet(*arguments).select("g", "day").rows() == expected
    assert read_sheet(*arguments)["B2"].value == datetime(2020, 1, 18)


def test_parquet_has_distinct_headers():
    path = write_input("y,x,a,a,\n1,2,0,0,0\n2,1,0,0,0\n4,5,0,0,0\n3,7,0,0,0\n")
    columns = read_parquet("ols", "y ~ x", path, "--show", "rows").columns
    assert columns[:5] == ["y", "x", "a", "a_2", "column_5"]


@pytest.mark.parametrize("extension", ["docx", "xlsx"])
def test_too_many_rows_are_refused(extension, monkeypatch):
    monkeypatch.setattr(f"regress_cli.output.{extension}.MAX_{extension.upper()}_ROWS", 100)
    assert ".parquet" in run_failing(2, *FIT, "--show", "rows", "-o", f"t.{extension}")
    assert not Path(f"t.{extension}").exists()


@pytest.mark.parametrize("extension", ["docx", "xlsx", "parquet"])
def test_pipe_receives_the_same_bytes_as_a_file(extension):
    path = Path(f"t.{extension}")
    run_successfully(*COMPARISON[:-1], "-o", path)
    command = [REGRESS, *COMPARISON[:-1], "-f", extension]
    assert subprocess.run(command, capture_output=True, check=True).stdout == path.read_bytes()
    if extension != "parquet":
        with ZipFile(path) as archive:
            assert {entry.date_time[0] for entry in archive.infolist()} == {1980}


def test_terminal_is_refused_before_the_input_is_read():
    controller, terminal = pty.openpty()
    try:
        arguments = ("ols", "y ~ absent", GRUNFELD, "-f", "xlsx", "-o", os.ttyname(terminal))
        assert "binary format" in run_failing(2, *arguments)
    finally:
        os.close(controller)
        os.close(terminal)


def test_python_saves_but_gives_no_text():
    result = regress_cli.fit("ols", "invest ~ value", GRUNFELD)
    result.save("t.docx")
    assert docx.Document("t.docx").paragraphs[0].text == "OLS Regression Results"
    with pytest.raises(UsageError, match=r'save\("table.xlsx"\)'):
        result.to_text("xlsx")


@pytest.mark.parametrize("command", [["describe"], ["ols", "y ~ x"]])
def test_long_document_is_refused_before_it_is_formatted(command, monkeypatch):
    monkeypatch.setattr("regress_cli.output.docx.MAX_DOCX_ROWS", 5)
    monkeypatch.setattr("regress_cli.output.write.build_summary", None)
    monkeypatch.setattr("regress_cli.output.write.build_description", None)
    rows = range(30)
    path = write_input({"y": [i**2 % 11 for i in rows], "x": rows, "g": [i % 3 for i in rows]})
    assert "limited to 5 rows" in run_failing(2, *command, path, "--by", "g", "-o", "t.docx")
