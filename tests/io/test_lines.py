"""Every non-empty line after the header is a row or is reported as skipped."""

import io
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import fit_json, get_statistic, run_failing, run_successfully, write_input

from regress_cli.io.csv import reader

Y, X = np.random.default_rng(5).normal(20, 4, (2, 30))
ROWS = [f"r{index},{y:.4f},{x:.4f}" for index, (y, x) in enumerate(zip(Y, X, strict=True))]
HEADER = "name,y,x"
LABELS = ["Chad", "Note 10: 256GB", "Source: paid search", "# 4", "* new", "Isle of Man", '"a,\nb"']
FOOTNOTES = ["Source: ours", "Note: rounded, revised, and final", "* provisional,,", "© 2020 Acme"]


def set_block_size(monkeypatch, size):
    monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", size)
    monkeypatch.setattr(reader, "BLOCK_BYTES", size)


@pytest.fixture(params=[2**20, 1, 50])
def block_size(request, monkeypatch):
    set_block_size(monkeypatch, request.param)


def save_lines(*lines, ending="\n"):
    return write_input("\n".join(lines) + ending)


def generate_file(generator):
    """The text, its rows as (y, x), and the number of other non-empty lines after the header."""

    def draw_blank_lines():
        count = generator.choice([0, 0, 0, 1, 2, 6])
        return generator.choices(["", "", " ", ",,", '""', ",", '"","",""'], k=count)

    titles = generator.choice([[], ["Survey of firms", ""]])
    lines, rows = [], []
    for _ in range(generator.randint(1, 3)):
        lines += [*titles, HEADER, *draw_blank_lines()]
        for index in range(generator.randint(6, 10)):
            gap = draw_blank_lines() if index else []
            y, x = (round(generator.uniform(1, 9), 3) for _ in range(2))
            lines += [*gap, f"{generator.choice(LABELS)},{y},{x}"]
            rows += [(np.nan, np.nan) for line in gap if line.strip()] + [(y, x)]
        lines += draw_blank_lines() + generator.choice([[], ["Source: ours"]])
    for footnote in generator.sample(FOOTNOTES, generator.randint(0, 3)):
        lines += [footnote, *draw_blank_lines()]
    line_count = sum(bool(line.strip()) for line in lines[len(titles) + 1 :])
    text = "".join(line + "\n" for line in lines).replace("\n", generator.choice(["\n", "\r\n"]))
    return text, np.array(rows), line_count - len(rows)


@pytest.mark.parametrize("seed", range(60))
def test_every_line_is_a_row_or_is_reported(seed, monkeypatch):
    generator = random.Random(seed)
    text, rows, skipped_count = generate_file(generator)
    set_block_size(monkeypatch, generator.choice([1, 17, 90, 2**20]))
    result = fit_json("ols", "y ~ x", write_input(text))
    assert (result["rows"]["read"], result["rows"].get("skipped", 0)) == (len(rows), skipped_count)
    assert any("skipped" in note for note in result["notes"]) == bool(skipped_count)
    y, x = rows[~np.isnan(rows[:, 0])].T
    output = pd.read_csv(
        io.StringIO(run_successfully("ols", "y ~ x", "data.csv", "--show", "rows"))
    )
    np.testing.assert_allclose(output["fitted"], np.polyval(np.polyfit(x, y, 1), rows[:, 1]))


def test_note_gives_the_first_skipped_line_of_each_kind(block_size):
    name = save_lines(HEADER, "", ",,", *ROWS, HEADER, *ROWS, "", "Source: ours", "* revised")
    assert fit_json("ols", "y ~ x", name)["notes"] == [
        "4 lines skipped; separators only: 1 (first: data.csv, line 3, ',,'); "
        "repeated header: 1 (first: data.csv, line 34, 'name,y,x'); "
        "footnote or title: 2 (first: data.csv, line 66, 'Source: ours')"
    ]


@pytest.mark.parametrize(("line", "pair_count"), [(",,", 28), ('""', 28), ("", 29), ("  ", 29)])
def test_line_of_separators_stops_a_lag(line, pair_count, block_size):
    result = fit_json("ols", "y ~ lag(y)", save_lines(HEADER, *ROWS[:10], line, *ROWS[10:]))
    later = np.array([row for row in range(1, 30) if row != 10 or pair_count == 29])
    y = Y.round(4)
    assert result["nobs"] == pair_count
    np.testing.assert_allclose(
        get_statistic(result, "estimate"), np.polyfit(y[later - 1], y[later], 1)[::-1]
    )


@pytest.mark.parametrize("index", [0, 12, 30])
@pytest.mark.parametrize("short_row", ["Chad,15.1", "Chad", "Note 10: 256GB,15.1"])
@pytest.mark.parametrize("ending", ["\n", ""])
def test_short_row_is_rejected_unless_padded(index, short_row, ending, block_size):
    name = save_lines(HEADER, *ROWS[:index], short_row, *ROWS[index:], ending=ending)
    message = run_failing(3, "ols", "y ~ x", name)
    assert f"line {index + 2}:" in message and "--pad-rows" in message
    rows = fit_json("ols", "y ~ x", name, "--pad-rows")["rows"]
    assert rows == {"read": 31, "used": 30, "dropped": {"missing": 1}}


def test_trailing_separator_does_not_hide_a_short_row():
    lines = [line + "," for line in [HEADER, *ROWS[:5], "15.1,3.2", *ROWS[5:]]]
    assert "line 7: 2 values" in run_failing(3, "ols", "y ~ 1", save_lines(*lines))


def test_each_file_has_its_own_row_length():
    write_input("\n".join([HEADER + ",z", *ROWS, ""]), "first.csv")
    name = save_lines(HEADER + ",z", *(row + ",1" for row in ROWS))
    assert fit_json("ols", "y ~ x", "first.csv", name)["nobs"] == 60


@pytest.mark.parametrize("token", ["-", "withheld"])
@pytest.mark.parametrize("options", [(), ("--table", 1)])
def test_missing_values_after_a_blank_line_are_rows(token, options, block_size):
    missing = ["", f"B,{token},{token}"]
    name = save_lines(HEADER, *ROWS[:9], *missing, *ROWS[9:], *missing)
    rows = fit_json("ols", "y ~ x", name, "--na", token, *options)["rows"]
    assert rows == {"read": 32, "used": 30, "dropped": {"missing": 2}}
    assert "holds 1 table" in run_failing(3, "ols", "y ~ x", name, "--na", token, "--table", 2)


def test_sentence_that_fits_the_columns_is_a_row_with_a_warning():
    result = fit_json(
        "ols", "y ~ x", save_lines(HEADER, *ROWS, "", "From the waves of 2018, 2019, 2020")
    )
    assert result["nobs"] == 31
    assert "line 33" in result["warnings"][0]


@pytest.mark.parametrize("cell", ["1", "17.", "17.2", "17.253", ""])
def test_truncated_number_is_a_warning_if_it_is_used(cell, block_size):
    name = save_lines(HEADER, *ROWS, f"z,20.1234,{cell}", ending="")
    (warning,) = fit_json("ols", "y ~ x", name)["warnings"]
    assert "line 32" in warning and "truncated" in warning
    assert fit_json("ols", "y ~ 1", name)["warnings"] == []
    assert (
        fit_json("ols", "y ~ x", save_lines(HEADER, *ROWS, f"z,20.1234,{cell}"))["warnings"] == []
    )


@pytest.mark.parametrize(("label", "warning_count"), [("nor", 1), ("north", 0), ("east", 0)])
def test_truncated_label_is_a_warning(label, warning_count):
    rows = [f"{row},{'north' if index % 2 else 'south'}" for index, row in enumerate(ROWS)]
    name = save_lines(HEADER + ",g", *rows, f"z,20,21,{label}", ending="")
    warnings = fit_json("ols", "y ~ x + g", name)["warnings"]
    assert sum("truncated" in warning for warning in warnings) == warning_count


@pytest.mark.parametrize(("line", "warning_count"), [("Isle of M", 1), ("Source: ours", 0)])
def test_skipped_line_that_may_be_a_truncated_row_is_a_warning(line, warning_count):
    name = save_lines(HEADER, "Papua New Guinea,20,21", *ROWS, line, ending="")
    assert len(fit_json("ols", "y ~ x", name)["warnings"]) == warning_count


@pytest.mark.parametrize("decimals", [0, 1, 2, 4, 15])
def test_complete_file_without_a_final_newline_gives_no_warning(decimals):
    generator = np.random.default_rng(decimals)
    for row_count in range(8, 200, 8):
        values = generator.lognormal(3, 1, (row_count, 2)).round(decimals)
        name = save_lines("y,x", *(f"{y:.15g},{x:.15g}" for y, x in values), ending="")
        # One value in 100 loses two trailing zeros, and then cannot be told from a cut one.
        if decimals < 2 or values[-1, 1] != values[-1, 1].round(decimals - 2):
            assert fit_json("ols", "y ~ x", name)["warnings"] == []


@pytest.mark.parametrize("index", [0, 1, 15, 31, 32])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_memory_does_not_grow_with_empty_lines(index, ending):
    lines = [line + ending for line in [HEADER, *ROWS, "Source: ours"]]
    name = write_input("".join([*lines[:index], ending * 4_000_000, *lines[index:]]))
    tracemalloc.start()
    try:
        rows = fit_json("ols", "y ~ x", name, "--threads", 1)["rows"]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (rows["read"], rows["skipped"]) == (30, 1)
    assert peak_bytes < 32_000_000  # one integer a line


def test_error_below_many_empty_lines_reports_its_line_number():
    name = save_lines(HEADER, "\n" * 999_999, *ROWS, "\n" * 1_999_999, "z,oops,1")
    assert "line 3000032:" in run_failing(3, "ols", "y ~ x", name)


def test_million_blank_rows_below_the_table_are_counted():
    name = save_lines(HEADER, *ROWS, "Source: ours,,", ",,\n" * 1_000_000)
    rows = fit_json("ols", "y ~ x", name)["rows"]
    assert (rows["read"], rows["skipped"]) == (30, 1_000_001)
