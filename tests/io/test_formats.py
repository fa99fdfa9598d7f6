"""Archives, pipes, several files, Parquet, Stata, Excel and JSON Lines."""

import bz2
import gzip
import json
import lzma
import subprocess
import zipfile
from compression import zstd
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from support import (
    REGRESS,
    fit_csv,
    fit_json,
    fit_json_lines,
    get_statistic,
    run_cli,
    run_failing,
    run_successfully,
    write_input,
)

RANDOM = np.random.default_rng(5)
DATA = {
    "y": RANDOM.normal(size=30).round(3).tolist(),
    "x": RANDOM.normal(size=30).round(3).tolist(),
    "g": ["a", "b", "c"] * 10,
}
FRAME = pd.DataFrame(DATA)
CSV = FRAME.to_csv(index=False).encode()
CELLS = [list(DATA), *FRAME.to_numpy().tolist()]
EXPECTED_COEFFICIENTS = np.polyfit(DATA["x"], DATA["y"], 1)[::-1]


def save_workbook(name="book.xlsx", hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


WRITERS = {
    "gzip": lambda name: write_input(gzip.compress(CSV), name),
    "bzip2": lambda name: write_input(bz2.compress(CSV), name),
    "xz": lambda name: write_input(lzma.compress(CSV), name),
    "zstd": lambda name: write_input(zstd.compress(CSV), name),
    "parquet": lambda name: pl.DataFrame(DATA).write_parquet(name),
    "stata 114": lambda name: FRAME.to_stata(name, version=114),
    "stata 118": lambda name: FRAME.to_stata(name, version=118),
    "excel": lambda name: save_workbook(name, data=CELLS),
    "json lines": lambda name: FRAME.to_json(name, orient="records", lines=True),
}


def assert_expected_fit(result, rows=30):
    assert result["nobs"] == rows
    np.testing.assert_allclose(get_statistic(result, "estimate"), EXPECTED_COEFFICIENTS)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_format_is_detected_by_magic_bytes(write):
    write("data")
    write_input(gzip.compress(Path("data").read_bytes()), "packed")
    assert_expected_fit(fit_json("ols", "y ~ x", "data"))
    assert len(run_successfully("ols", "y ~ x", "data", "--show", "rows").splitlines()) == 31
    if write not in list(WRITERS.values())[:4]:
        assert_expected_fit(fit_json("ols", "y ~ x", "packed"))


@pytest.mark.parametrize("fraction", [0.2, 0.7, 0.99])
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_truncated_file_is_not_a_shorter_sample(write, fraction):
    write("whole")
    complete = Path("whole").read_bytes()
    assert "cut" in run_failing(
        3, "ols", "y ~ x", write_input(complete[: int(fraction * len(complete)) - 3], "cut")
    )


@pytest.mark.parametrize("kind", ["gzip", "parquet"])
def test_pipe_can_be_read_twice(kind):
    WRITERS[kind]("data")
    command = [REGRESS, "ols", "y ~ x", "--show", "rows"]
    process = subprocess.run(command, input=Path("data").read_bytes(), capture_output=True)
    assert len(process.stdout.splitlines()) == 31, process.stderr


def test_files_are_stacked_by_name():
    WRITERS["parquet"]("a")
    write_input(FRAME[["g", "x", "y"]].rename(columns=str.upper).to_csv(sep=";", index=False), "b")
    assert_expected_fit(fit_json("ols", "y ~ x", "a", "b"), rows=60)
    assert "c: no column 'x'" in run_failing(
        3, "ols", "y ~ x", "a", write_input(FRAME[["y", "g"]], "c")
    )
    assert "d, line 3" in run_failing(
        3, "ols", "y ~ x", "a", write_input("y,x\n1,2\n3,oops\n", "d")
    )


def test_more_files_than_may_be_open_at_once():
    for number in range(100):
        write_input(CSV, f"{number}.csv")
    script = f"ulimit -n 64; '{REGRESS}' ols 'y ~ x' *.csv -f json"
    process = subprocess.run(["sh", "-c", script], capture_output=True)
    assert process.returncode == 0, process.stderr
    assert_expected_fit(json.loads(process.stdout), rows=3000)


def test_option_of_another_format_is_rejected():
    WRITERS["json lines"]("data")
    assert "read as JSON Lines" in run_failing(2, "ols", "y ~ x", "data", "--decimal", ",")
    assert "--sheet" in run_failing(2, "ols", "y ~ x", write_input(CSV), "--sheet", "1")


def test_parquet_types():
    pl.DataFrame(
        {
            "y": [Decimal(str(value)) for value in DATA["y"]],
            "x": DATA["x"],
            "day": [date(2020, 1, day) for day in range(1, 31)],
            "id": [2**60 + row % 2 for row in range(30)],
            "flag": [row < 6 for row in range(30)],
            "month": pl.Series(range(30)).ext.to(pl.Extension("pandas.period", pl.Int64)),
            "nested": [[1]] * 30,
        }
    ).write_parquet("data")
    assert_expected_fit(fit_json("ols", "y ~ x", "data", "--time", "day"))
    assert_expected_fit(fit_json("ols", "y ~ x", "data", "--time", "month"))
    assert fit_json("ols", "y ~ x", "data", "--where", 'day > "2020-01-20"')["nobs"] == 10
    assert len(fit_json_lines("ols", "y ~ x", "data", "--by", "id")) == 2
    assert get_statistic(fit_json("ols", "flag ~ 1", "data"), "estimate") == pytest.approx([0.2])
    assert "'nested' holds values of type" in run_failing(3, "ols", "y ~ nested", "data")


def test_stata_labels_are_categories_in_the_order_of_their_codes():
    names = {0: "None", 1: "1", 2: "2", 3: "3"}
    FRAME.assign(kids=[0, 1, 2, 3, 3] * 6).to_stata("data", value_labels={"kids": names})
    result = fit_json("ols", "y ~ kids", "data")
    assert result["nobs"] == 30
    assert list(result["coefficients"])[1:] == ["kids[T.1]", "kids[T.2]", "kids[T.3]"]
    assert fit_json("ols", "y ~ x", "data", "--where", "kids >= 2")["nobs"] == 18


def test_stata_labels_on_a_few_values_keep_the_column_numeric():
    frame = FRAME.assign(age=np.arange(61, 91))
    frame.to_stata("data", value_labels={"age": {90: "90 or more"}})
    assert list(fit_json("ols", "y ~ age", "data")["coefficients"]) == ["Intercept", "age"]


def test_stata_missing_codes_are_missing():
    FRAME.assign(code=np.array([77, 1, 2] * 10, np.int8)).to_stata("data", write_index=False)
    content = Path("data").read_bytes()
    write_input(content.replace(b"aM", b"a\x66"), "data")  # 77 becomes .a
    assert fit_json("ols", "y ~ code", "data")["rows"]["dropped"] == {"missing": 10}


def test_stata_year_is_a_number():
    years = np.arange(1990, 2020)
    frame = FRAME.assign(year=pd.to_datetime(years.astype(str)))
    frame.to_stata("data", convert_dates={"year": "ty"})
    slope = get_statistic(fit_json("ols", "y ~ year", "data"), "estimate")[1]
    assert slope == pytest.approx(np.polyfit(years, DATA["y"], 1)[0])


def test_excel_titles_remarks_and_dates():
    rows = [[*row, date(2020, 1, day)] for day, row in enumerate(CELLS[1:], 1)]
    rows[3] = [*rows[3], "1,5"]
    book = save_workbook(data=[[], ["Our survey"], [*CELLS[0], "day"], *rows, [], ["Source: ours"]])
    assert_expected_fit(fit_json("ols", "y ~ x", book, "--time", "day"))
    assert_expected_fit(fit_json("ols", "y ~ x", book, "--decimal", ","))
    assert fit_json("ols", "y ~ x", book, "--where", 'day > "2020-01-20"')["nobs"] == 10


def test_excel_error_cells_are_not_blanks():
    book = save_workbook(data=[[], *CELLS, [1, "#N/A"], [1, "#DIV/0!"]])
    assert "row 34: the column 'x' is of numbers but holds '#DIV/0!'" in run_failing(
        3, "ols", "y ~ x", book
    )
    assert_expected_fit(fit_json("ols", "y ~ x", book, "--na", "#DIV/0!"))


def test_excel_sheet_is_found_by_the_names_in_use():
    book = save_workbook(empty=[], cover=[["About"]], old=CELLS[:9], data=CELLS, hidden=["old"])
    assert_expected_fit(fit_json("ols", "y ~ x", book))
    assert "'y', 'x', 'g'" in run_failing(2, "ols", "y ~ unknown", book)
    book = save_workbook(first=CELLS[:9], second=CELLS)
    assert "--sheet" in run_failing(3, "ols", "y ~ x", book)
    assert fit_json("ols", "y ~ x", book, "--sheet", "first")["nobs"] == 8
    assert fit_json("ols", "y ~ x", book, "--sheet", "2")["nobs"] == 30
    assert "no sheet 'third'" in run_failing(2, "ols", "y ~ x", book, "--sheet", "third")


def edit_sheet(name, merges=(), **cells):
    book = openpyxl.load_workbook(name)
    for reference, value in cells.items():
        book.active[reference] = value
    for reference in merges:
        book.active.merge_cells(reference)
    book.save(name)
    return name


def test_excel_merged_cells_fill_their_rows():
    book = save_workbook(data=[["Our survey"], [], *CELLS])
    edit_sheet(book, ["A1:C2", "C4:C13", "C14:C33"])
    results = fit_json_lines("ols", "y ~ x", book, "--by", "g")
    assert [(entry["group"]["g"], entry["nobs"]) for entry in results] == [("a", 10), ("b", 20)]


def test_opendocument_merged_cells_fill_their_rows():
    def format_cell(text, row_span=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{row_span}"'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    covered, indent = (
        "<table:covered-table-cell/>",
        '<table:table-cell table:number-columns-repeated="2"/>',
    )
    groups = [format_cell("g"), format_cell("a", 2), covered, format_cell("b", 3), covered, covered]
    rows = "".join(
        f"<table:table-row>{indent}{group}{format_cell(y)}</table:table-row>"
        for group, y in zip(groups, ["y", 1, 3, 5, 6, 10], strict=True)
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile("data.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            '<table:table table:name="data"><table:table-row table:number-rows-repeated="3">'
            f"{indent}</table:table-row>{rows}</table:table>"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    coefficients = fit_json("ols", "y ~ 0 + g", "data.ods")["coefficients"]
    assert [each["estimate"] for each in coefficients.values()] == pytest.approx([2, 7])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + g"])
def test_excel_header_may_be_merged_over_two_rows(formula):
    book = save_workbook(data=[["y", "x", "group"], [None, None, "g"], *CELLS[1:]])
    assert fit_json("ols", formula, edit_sheet(book, ["A1:A2", "B1:B2"]))["nobs"] == 30


@pytest.mark.parametrize("reference", ["Z1048576", "XFD1048576"])
def test_excel_stray_cell_is_rejected_before_the_sheet_is_loaded(reference):
    book = edit_sheet(save_workbook(stray=CELLS, data=CELLS), **{reference: 1})
    assert "row 1048576" in run_failing(3, "ols", "y ~ x", book)
    assert_expected_fit(fit_json("ols", "y ~ x", book, "--sheet", "data"))


def test_excel_crc_is_verified():
    with (
        zipfile.ZipFile(save_workbook(data=CELLS)) as book,
        zipfile.ZipFile("stored", "w") as stored,
    ):
        for member in book.namelist():
            stored.writestr(member, book.read(member))
    assert_expected_fit(fit_json("ols", "y ~ x", "stored"))
    damaged = Path("stored").read_bytes().replace(b"<v>0.", b"<v>9.", 1)
    assert "CRC" in run_failing(3, "ols", "y ~ x", write_input(damaged, "damaged"))


JSON_LINES = FRAME.to_json(orient="records", lines=True).encode()


def test_json_lines_with_gaps():
    gaps = b'\n{"y": 1}\n{"x": NaN, "y": 1, "g": "\xe9 NaN"}\n{"x": null, "y": 1}'
    result = fit_json("ols", "y ~ x", write_input(JSON_LINES + gaps))
    assert_expected_fit(result)
    assert result["rows"]["read"] == 33


@pytest.mark.parametrize("line", [b'{"y": 1, "x": "oops"}', b"[1, 2]", b'{"y": 1, "x'])
def test_json_lines_errors_report_their_line_number(line):
    assert "line 32" in run_failing(3, "ols", "y ~ x", write_input(JSON_LINES + b"\n" + line))


def test_json_array_error_suggests_jq():
    assert "jq" in run_failing(
        3, "ols", "y ~ x", write_input(FRAME.to_json(orient="records", indent=1))
    )


def test_json_lines_key_may_first_appear_late():
    file = write_input(JSON_LINES * 1200 + b'{"y": 1, "x": 2, "late": 5}\n' * 2)
    assert fit_csv("ols", "y ~ x", file, "--show", "rows")["late"].sum() == 10
    assert fit_json("ols", "late ~ 1", file)["nobs"] == 2


def test_rows_of_more_parquet_files_than_may_be_open_at_once():
    for number in range(100):
        WRITERS["parquet"](f"{number}.parquet")
    script = f"ulimit -n 64; '{REGRESS}' ols 'y ~ x' *.parquet --show rows"
    process = subprocess.run(["sh", "-c", script], capture_output=True)
    assert len(process.stdout.splitlines()) == 3001, process.stderr


def test_damaged_parquet_page_never_gives_a_fit_of_fewer_rows():
    pl.DataFrame({"y": range(400), "x": np.arange(400) % 7}).write_parquet(
        "whole.parquet", row_group_size=100, compression="uncompressed", statistics=False
    )
    content = Path("whole.parquet").read_bytes()
    statuses = set()
    for offset in range(len(content) // 3, len(content) // 3 + 400, 7):
        write_input(content[:offset] + b"\xff" * 4 + content[offset + 4 :], "damaged.parquet")
        actual = run_cli("ols", "y ~ x", "damaged.parquet", "-f", "json")
        statuses.add(actual.status)
        assert actual.status == 3 or json.loads(actual.out)["rows"]["read"] == 400
    assert 3 in statuses
