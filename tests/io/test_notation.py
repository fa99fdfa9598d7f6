"""Currencies, percentages, accounting signs and suffixes, and the remedies that errors name."""

import numpy as np
import polars as pl
import pytest
from support import fit_json, get_statistic, run_failing, write_input

from regress_cli.io.csv import reader
from regress_cli.io.numbers import find_numbers


@pytest.fixture(params=[60, 2**20], autouse=True)
def block_size(request, monkeypatch):
    monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", request.param)
    monkeypatch.setattr(reader, "BLOCK_BYTES", request.param)


def write_cells(cells, name="data.csv"):
    return write_input({"y": np.arange(len(cells)) ** 2 % 7, "x": cells, "z": 1}, name)


def assert_values(cells, expected, *options):
    result = fit_json("ols", "x ~ 1", write_cells(cells), *options)
    assert get_statistic(result, "estimate")[0] == pytest.approx(np.mean(expected), rel=1e-13)
    return result


@pytest.mark.parametrize(
    ("cells", "expected", "note"),
    [
        (["$5", "-$6", "$-7", "($8.00)", "$ (9)", " $ - "], [5, -6, -7, -8, -9, 0], "in $"),
        (["$45,000", "($1,200)", "$950"], [45000, -1200, 950], "in $"),
        (["US$4,430.00", "USD 2", "3"], [4430, 2, 3], "in USD"),
        (["1.234,50 €", "-2\xa0€", "- €"], [1234.5, -2, 0], "dash as 0"),
        (["CHF 1'200.50", "7 CHF"], [1200.5, 7], "in CHF"),
        (["5%", "-0,5 %", "(2%)", "0"], [0.05, -0.005, -0.02, 0], "5% is 0.05"),
        (["(5)", "6-", "−7", "1"], [-5, -6, -7, 1], "negative"),
        (["１２", "－３．５"], [12, -3.5], "full-width"),
        (["1.5K", "95.58M", "1.02B", "12"], [1500, 95.58e6, 1.02e9, 12], "millions"),
        (["$5M", "$3K"], [5e6, 3e3], "millions"),
        (["1M", "", "3M"] * 40 + ["1.5M"], [1e6, 3e6] * 40 + [1.5e6], "millions"),
        (["2K"] * 80 + ["0.5"], [2000] * 80 + [0.5], "millions"),
    ],
)
def test_notation_is_converted_with_a_note(cells, expected, note):
    assert note in " ".join(assert_values(cells, expected)["notes"])


def test_random_amounts_round_trip():
    values = np.random.default_rng(1).normal(0, 1e5, 200).round(2)
    cells = [f"(£{-value:,.2f})" if value < 0 else f"£{value:,.2f}" for value in values]
    assert_values(cells, values)


def test_percentage_equals_its_decimal_literal():
    path = write_cells(["19.43%", "1.1%", "0.7%"] * 2)
    where = "x == 0.1943 | x == 0.011 | x == 0.007"
    assert fit_json("ols", "y ~ 1", path, "--where", where)["nobs"] == 6


@pytest.mark.parametrize(
    ("first", "second", "problem"),
    [
        ("$5", "€6", "two currencies"),
        ("5%", "6", "percentages"),
        ("6", "5%", "percentages"),
        ("6", "3M", "a number or a code"),
    ],
)
def test_conflicts_span_chunks_and_files(first, second, problem):
    path = write_cells([first] * 80 + [second] * 2)
    message = run_failing(3, "ols", "y ~ x", path)
    assert problem in message and "line 82" in message
    assert len(fit_json("ols", "y ~ C(x)", path)["coefficients"]) == 2
    paths = write_cells([first] * 5, "a.csv"), write_cells([second] * 5, "b.csv")
    assert "b.csv, line 2" in run_failing(3, "ols", "y ~ x", *paths)


@pytest.mark.parametrize(
    "cells", [["1M", "3M", "6M"], ["A 5", "ID 12", "CIK 123"], ["Q1", "Q2"], ["TOP10", "TOP20"]]
)
def test_codes_stay_labels(cells):
    assert not find_numbers(pl.Series(cells)).any()
    assert len(fit_json("ols", "y ~ x", write_cells(cells * 20))["coefficients"]) == len(cells)


@pytest.mark.parametrize("cell", ["(5", "(-5)", "-5-", "$5%", "$5 €", "5²", "1.5K%", "-", "NaN"])
def test_malformed_notation_is_not_a_number(cell):
    assert find_numbers(pl.Series([cell, "1.5"])).to_list() == [False, True]


@pytest.mark.parametrize("dash_count", [1, 80])
def test_dash_remedies(dash_count):
    cells = ["-"] * dash_count + ["2%", "4%"]
    message = run_failing(3, "ols", "y ~ x", write_cells(cells))
    assert "--na - " in message and "--zero - " in message
    assert_values(cells, [0.02, 0.04], "--na", "-")
    assert_values(cells, [0] * dash_count + [0.02, 0.04], "--zero", "-")
    run_failing(2, "ols", "y ~ x", "data.csv", "--zero", "-", "--na", "-")


@pytest.mark.parametrize("token", ["", "NA", "-99", "(1)"])
def test_zero_overrides_other_meanings(token):
    assert_values(["3", token] * 40, [3, 0], "--zero", token)


def test_formats_agree():
    frame = pl.DataFrame({"x": ["$1,000.50", "($2.50)", None, "$ -"], "y": [1, 2, 3, 5]})
    frame.write_parquet("data.parquet")
    frame.write_ndjson("data.jsonl")
    for path in ("data.parquet", "data.jsonl"):
        result = fit_json("ols", "x ~ 1", path)
        assert get_statistic(result, "estimate")[0] == pytest.approx(998 / 3)


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("i.a", "C(a)"),
        ("ib2.a", "C(a, Treatment(2))"),
        ("i2.a", "I(a == 2)"),
        ("c.x", "x"),
        ("L.x", "lag(x)"),
        ("L2.x", "lag(x, 2)"),
        ("F.x", "lead(x)"),
        ("D2.x", "diff(diff(x))"),
        ("a#b", "C(a):C(b)"),
        ("i.a##i.b", "C(a)*C(b)"),
    ],
)
def test_stata_terms_are_translated(term, remedy):
    rows = np.arange(30)
    y, x = np.random.default_rng(2).normal(size=(2, 30))
    path = write_input({"y": y, "x": x, "a": rows % 3, "b": rows % 2, "t": rows})
    assert f"write {remedy}" in run_failing(2, "ols", f"y ~ {term}", path, "--time", "t")
    assert fit_json("ols", f"y ~ {remedy}", path, "--time", "t")["nobs"] >= 28


def test_missing_column_errors_name_describe_and_join():
    first, second = write_input({"y": [1, 2], "t": [1, 2]}, "a.csv"), write_cells([1, 2], "b.csv")
    assert "regress describe FILE" in run_failing(2, "ols", "y ~ absent", first, second)
    for status, paths in ((2, (first, second)), (3, (second, first))):
        message = run_failing(status, "ols", "y ~ x", *paths)
        assert "a.csv: no column 'x'" in message and "stacked" in message and "--join" in message


@pytest.mark.parametrize(
    "template",
    [
        *("{}bp", "{} kg", "{}K", "{}M", "{}.5 million", "{}°C", "{} m2", "{} km/h", "${}/hr"),
        *("~{}", "Rs. {}", "RM{}.25", '="{}"', "np.float64({}.25)", "{} (0.3)", "{}万", "{} 1/2"),
    ],
)
def test_many_numbers_with_a_unit_are_not_categories(template):
    path = write_cells([template.format(number) for number in range(100, 150)] * 2)
    message = run_failing(3, "ols", "y ~ x", path)
    assert "line 2" in message and "C(x)" in message
    assert len(fit_json("ols", "y ~ C(x)", path)["coefficients"]) == 50


@pytest.mark.parametrize(
    ("template", "count"),
    [
        *(("{} mg", 6), ("{}Y", 30), ("ID{}", 50), ("Region {}", 50), ("#{}", 50)),
        *(("20{:02}Q1", 20), ("31.12.20{:02}", 20)),
        *(("20{:02}-12-31", 20), ("{0}-{0}9", 20), ("{0} to {0}9 years", 20)),
    ],
)
def test_numbered_labels_are_categories(template, count):
    path = write_cells([template.format(number + 1) for number in range(count)] * 2)
    assert len(fit_json("ols", "y ~ x", path)["coefficients"]) == count


def test_direction_marks_are_ignored():
    assert_values(["\u200e1.5", "\u202a2.5\u202c"], [1.5, 2.5])


@pytest.mark.parametrize("token", ["-99.9", "-99,9"])
@pytest.mark.parametrize("mark", ".,")
def test_na_token_matches_either_decimal_mark(token, mark):
    assert_values([f"1{mark}5", f"-99{mark}9", f"2{mark}5"] * 2, [1.5, 2.5], "--na", token)
    assert fit_json("ols", "y ~ C(x)", "data.csv", "--na", token)["nobs"] == 4


def test_column_numbers_under_the_header_are_skipped():
    result = fit_json("ols", "x ~ 1", write_input("name,y,x\n,(1),(2)\na,1,4\nb,2,6\n"))
    assert get_statistic(result, "estimate")[0] == pytest.approx(5)
    assert result["rows"]["skipped"] == 1


def test_a_point_in_euro_amounts_may_group_thousands():
    cells = ["1.234 €", "950 €"]
    assert "--decimal" in run_failing(3, "ols", "x ~ 1", write_cells(cells))
    assert_values(cells, [1234, 950], "--decimal", ",")
    assert_values([*cells, "2.5 €"], [1.234, 950, 2.5])
