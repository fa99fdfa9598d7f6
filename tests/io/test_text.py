"""Delimited text: finding the table among what else a file holds, and locating its errors."""

import io

import numpy as np
import pandas as pd
import pytest
from support import fit_json, get_statistic, run_cli, run_failing, run_successfully, write_input

from regress_cli import limits
from regress_cli.io.csv import reader

Y = [1.5, 4.0, 6.25, 2.0, 3.0, 5.5, 6.0, 7.0]
X = [1.0, 2.0, 3.5, 4.0, 5.0, 6.0, 7.0, 8.0]
ROWS = "".join(f"{y},{x},{g}\n" for y, x, g in zip(Y, X, "aabbccdd", strict=True))
TABLE = "y,x,g\n" + ROWS
NAMED = "name,y,x\n" + "".join(f"{n},{y},{x}\n" for n, y, x in zip("abcdefgh", Y, X, strict=True))
EXPECTED_COEFFICIENTS = np.polyfit(X, Y, 1)[::-1]


@pytest.fixture(params=[None, 1, 23], ids=["one block", "a line a block", "a few lines a block"])
def block_size(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", request.param)
        monkeypatch.setattr(reader, "BLOCK_BYTES", request.param)


def fit_text(text, *options, formula="y ~ x"):
    return fit_json("ols", formula, write_input(text), *options)


def get_error(text, *options, formula="y ~ x"):
    return run_failing(3, "ols", formula, write_input(text), *options)


def add_row_names(separator, quote):
    lines = ROWS.replace(",", separator).splitlines()
    rows = "".join(f"{quote}{n}{quote}{separator}{line}\n" for n, line in enumerate(lines, 1))
    return separator.join("yxg") + "\n" + rows


LAYOUTS = {
    "no last line end": TABLE.rstrip(),
    "title that holds the names": "Regression of y on x\n\n" + TABLE,
    "title padded by a spreadsheet": "Survey,,\n,,\n" + TABLE + ",,\nSource: ours,,\n",
    "separator hint": "sep=;\n" + TABLE.replace(",", ";"),
    "header in capitals, padded": " Y , X ,G\n" + ROWS,
    "header cell on two lines": 'y,x,"the\ngroup"\n' + ROWS,
    "unused name twice": "y,x,g,g\n" + ROWS.replace("\n", ",1\n"),
    "blank line after each row": TABLE.replace("\n", "\r\r\n"),
    "trailing separators on rows": "y,x,g\n" + ROWS.replace("\n", ",,\n"),
    "trailing separator on the header": "y,x,g,\n" + ROWS,
    "empty first column": "".join(f",{line}\n" for line in [*TABLE.split(), "Source: ours,,"]),
    "remark in the margin": TABLE.replace("\n", ",,\n").replace("3.5,b,,", "3.5,b,,check"),
    "footnote with commas": TABLE + "Figures are rounded, adjusted, revised, and final\n",
    "footnote as wide as the table": TABLE + "\nFigures are rounded, adjusted, and final\n",
    "footnote with years": TABLE + "Source: our survey, 2019, 2020\n",
    "footnotes under names": NAMED + "* provisional\n\nRetrieved on March 3, 2020\n",
    "header as a comment": "# " + TABLE,
    "header as a comment, with spaces": "# " + TABLE.replace(",", " "),
    "comment that lists the names": "# y,x,g\n" + TABLE,
    "rule under the header": ("y,x,g\n---+---+---\n" + ROWS + "(8 rows)\n").replace(",", " | "),
    "credit with a year": NAMED + "Source: our survey, 2019\n",
    "credit and a year in two cells": "id," + add_row_names(",", "") + "Source:,2019,,\n",
    "legend": NAMED + "\n:,not available,\nb,break in series,\n",
    "credit under spaces": NAMED.replace(",", " ") + "Source: our survey of 2019\n",
    "address": TABLE.replace(",b\n", ',"12 Main St\nSpringfield, IL, USA"\n'),
    "address with numbers": TABLE.replace(",b\n", ',"Flat 2\n12, High St, Leeds\nUK"\n'),
    "address first": NAMED.replace("c,", '"Acme, Inc, Unit 4\nLeeds",'),
    "every row lacks the last cells": "y,x,g,h,i\n" + ROWS,
    "code fence": "```\n" + NAMED + "```\n",
    "late header": "\n" * 500 + TABLE,
    "end-of-file mark": TABLE + "\x1a",
    "NUL in an unused cell": TABLE.replace(",a\n", ",a\0\n"),
    "bad bytes in an unused cell": TABLE.encode().replace(b",a\n", b",\xe9\n"),
    "inch marks": TABLE.replace(",a\n", ',5" pipe\n'),
    "line break in a cell": TABLE.replace(",b\n", ',"one\n\n""two"", three"\n'),
    "row names from write.csv": '"",' + add_row_names(",", '"'),
    "row names from write.table": add_row_names(" ", '"'),
    "row names and a footnote": add_row_names("\t", "") + "\nSource: ours\n",
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_changes_nothing(text, block_size):
    result = fit_text(text)
    assert (result["rows"]["read"], result["warnings"]) == (8, [])
    np.testing.assert_allclose(get_statistic(result, "estimate"), EXPECTED_COEFFICIENTS)


@pytest.mark.parametrize(
    "part",
    [TABLE, "\ufeff" + TABLE, "Survey, 2024\n\n" + TABLE, TABLE + "\nSource: ours\n"],
    ids=["plain", "BOM", "title", "credit"],
)
def test_files_joined_by_cat_are_one_table(part, block_size):
    result = fit_text(part * 3)
    assert result["rows"]["read"] == result["nobs"] == 24


@pytest.mark.parametrize("header", ["y,x,g", "x,y,other"])
def test_second_table_must_be_chosen(header, block_size):
    text = f"{TABLE}\nAnnual figures\n{header}\n{ROWS}{ROWS}"
    assert "line 12: a second table" in get_error(text)
    assert [fit_text(text, "--table", number)["nobs"] for number in (1, 2)] == [8, 16]
    assert "holds 2 tables" in get_error(text, "--table", 3)


def test_repeated_header_ends_a_chosen_table():
    assert fit_text(TABLE + "\n" + TABLE + ROWS, "--table", 1)["nobs"] == 8


@pytest.mark.parametrize(
    "text",
    [
        NAMED + "Source Energy,5,9\n",
        NAMED + "\nUnited States of America,5,9\n",
        NAMED.replace("\n", ",\n") + "Notes Inc,5,9,\n",
        NAMED + "Note 10: 256GB,5,9\n",
        NAMED + "\nSource: paid search,5,9\n",
        NAMED + "* starred,5,9\n\nSource: ours\n",
        NAMED.replace("\n", ",k\n") + "Source: paid search,5,9,\n",
        (NAMED + "Source: paid search,5,9\n").replace(",", ", "),
        (NAMED + "Source:,5,9\n").replace(",", " "),
        "id,y,x\n" + "".join(f"{n},{n % 3},{n}\n" for n in range(8)) + "#N/A,5,9\n",
        "id,y,x\n" + "".join(f"{n},{n % 3},{n}\n" for n in range(8)) + "#8,5,9\n",
        (NAMED + "\nUnited States of America,5,9\n").replace(",", ", "),
        NAMED + "Total,5,4.5\n",
        NAMED + "Total Energies,9,9\n",
        NAMED.replace("a,", "Average,") + "Average,4.4,4.6\n",
        NAMED + "Average,4.4,9\n",
    ],
)
def test_last_row_is_not_classified_as_a_note_or_a_total(text):
    assert fit_text(text)["nobs"] == 9


@pytest.mark.parametrize(
    "last", ["Total,35.25,36.5", "TOTAL:,35.25,", "Mean,4.41,4.56", ",35.25,36.5"]
)
def test_totals_row_is_rejected(last, block_size):
    assert "line 10" in get_error(NAMED + last + "\n\nSource: ours\n")


def test_totals_row_may_come_first_or_be_left_out():
    text = NAMED.replace("\n", "\nTotal,35.25,36.5\n", 1)
    assert "line 2" in get_error(text)
    assert fit_text(text, "--where", 'name != "Total"')["nobs"] == 8


@pytest.mark.parametrize("line", [3, 6, 9])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,oops,a", "'oops'"),
        ("6,25,3.5,a", "4 values for 3 columns"),
        ('1,2,"open', "a quote opens"),
        ("1,#DIV/0!,a", "'#DIV/0!'"),
    ],
)
def test_error_reports_its_line_number(line, row, cause, block_size):
    lines = TABLE.splitlines()
    lines[line - 1] = row
    lines[1] = "\n" + lines[1].replace("a", '"two\nlines"')
    message = get_error("Title\n" + "\n".join(lines))
    assert f"line {line + 3}:" in message
    assert cause in message


@pytest.mark.parametrize("between", ["", "\n"])
def test_ditto_marks_do_not_merge_rows(between, block_size):
    assert "line 10: a quote opens" in get_error(TABLE + f'1,2,"\n{between}3,4,e\n5,6,"\n7,8,f\n')


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_surplus_value_in_every_row_is_no_row_name(separator):
    assert "line 2: 3 values for 2 columns" in get_error(("y,x\n" + ROWS).replace(",", separator))


def test_blank_rows_below_a_footnote_are_not_buffered(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 20_000)
    monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", 2000)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 2000)
    assert fit_text(TABLE + "Source: ours,,\n" + ",,\n" * 20_000)["rows"]["read"] == 8


def test_gap_between_spaces_is_rejected():
    assert "line 3: 2 values for 3" in get_error(TABLE.replace("4.0,2.0", "4.0").replace(",", "  "))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("y,x\n", "no rows"),
        (ROWS.replace(",a", ",1"), "numbers where a header should be"),
        ("y,x,x\n1,2,3\n", "line 1: the column 'x' appears 2 times"),
        (TABLE.encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_no_table_to_read(text, cause):
    assert cause in get_error(text)


def test_misspelled_name_is_compared_with_the_header_and_not_the_title():
    message = run_failing(2, "ols", "y ~ incme", write_input("Our survey\n\ny,income,g\n" + ROWS))
    assert "did you mean 'income'" in message


def test_case_matters_only_between_two_headers():
    text = "y,ab,AB\n" + "".join(f"{y},{x},{2 * x}\n" for y, x in zip(Y, X, strict=True))
    assert get_statistic(fit_text(text, formula="Y ~ AB"), "estimate")[1] == pytest.approx(
        EXPECTED_COEFFICIENTS[1] / 2
    )
    assert "no column 'Ab'" in run_failing(2, "ols", "y ~ Ab", "data.csv")


def test_skip_reaches_a_late_header():
    text = "preamble\n" * limits.MAX_HEADER_LINES + TABLE
    assert run_cli("ols", "y ~ x", write_input(text)).status == 2
    assert fit_text(text, "--skip", 50)["nobs"] == 8


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_is_named_and_never_guessed(encoding):
    text = TABLE.replace(",d", ",é").encode(encoding)
    assert "--encoding" in get_error(text, formula="y ~ g")
    assert "g[T.é]" in fit_text(text, "--encoding", encoding, formula="y ~ g")["coefficients"]


@pytest.mark.parametrize("long", ["1,2," + "a" * 5000, '1,2,"' + "a\n" * 5000])
def test_overlong_line_is_rejected(long, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", 200)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 200)
    assert "line 10: longer than the limit" in get_error(TABLE + long + "\n" + ROWS)


def test_rows_written_back_are_the_rows_read(block_size):
    text = "Title\n\n" + TABLE + "\nTitle\n\n" + TABLE + "Source: ours\n"
    rows = pd.read_csv(
        io.StringIO(run_successfully("ols", "y ~ x", write_input(text), "--show", "rows"))
    )
    np.testing.assert_allclose(
        rows["fitted"], EXPECTED_COEFFICIENTS[0] + EXPECTED_COEFFICIENTS[1] * np.array(X * 2)
    )
    assert rows["x"].tolist() == X * 2
