"""What a cell means: numbers in their many spellings, missing values and labels."""

import numpy as np
import pytest
from support import fit_json, fit_json_lines, get_statistic, run_failing, write_input

from regress_cli.io.csv import reader


def save_cells(cells, delimiter="\t"):
    rows = [("y", "x"), *((str(row * row % 7), cell) for row, cell in enumerate(cells))]
    return write_input("".join(delimiter.join(row) + "\n" for row in rows))


def fit_mean(cells, *options, delimiter="\t"):
    return get_statistic(
        fit_json("ols", "x ~ 1", save_cells(cells, delimiter), *options), "estimate"
    )[0]


def get_labels(cells, *options, term="x"):
    names = fit_json("ols", f"y ~ 0 + {term}", save_cells(cells * 2), *options)["coefficients"]
    return [name.removeprefix(term)[1:-1] for name in names]


def get_error(cells, *options, delimiter="\t"):
    return run_failing(3, "ols", "y ~ x", save_cells(cells, delimiter), *options)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", 100)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 100)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["+1", " 2 ", "−3", ".5", "5.", "1E2"], [1, 2, -3, 0.5, 5, 100]),
        (["1,5", "2", "-0,25", "1,5e1"], [1.5, 2, -0.25, 15]),
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1 234,5", "2\xa0000", "3\u202f000"], [1234.5, 2000, 3000]),
        (["1'234.5", "12"], [1234.5, 12]),
        (["12,34,567.5", "12"], [1234567.5, 12]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["TRUE", "false", "True", "NA"], [1, 0, 1]),
    ],
)
def test_number_formats(cells, values):
    assert fit_mean(cells) == pytest.approx(np.mean(values), rel=1e-14)


def test_ambiguous_decimal_mark_needs_an_option():
    cells = ["1,234", "2,346"]
    assert "line 2: '1,234' in the column 'x' can be 1234 or 1.234" in get_error(cells)
    assert fit_mean(cells, "--decimal", ",") == pytest.approx(1.79)
    assert fit_mean(cells, "--thousands", ",") == pytest.approx(1790)
    assert "--decimal" in get_error(["1.234", "2.346"], delimiter=";")


def test_late_value_determines_the_decimal_mark(small_blocks):
    assert fit_mean(["1,000"] * 199 + ["0,5"]) == pytest.approx(199.5 / 200)
    assert fit_mean(["1,000"] * 199 + ["0.5"]) == pytest.approx(199_000.5 / 200)


@pytest.mark.parametrize("cells", [["1.5", "2.5", "1,5"], ["1,5", "2,5", "1,23.456"]])
def test_one_column_has_one_mark(cells):
    assert "line 4" in get_error(cells)


@pytest.mark.parametrize(
    "token", ["", " ", "NA", "n/a", "n.a.", "NaN", "NULL", "None", ".", "..", "...", ":", "#N/A"]
)
def test_missing_numbers(token):
    assert fit_mean([token, "1", "2", token, "6"]) == pytest.approx(3)


def test_na_adds_a_word_or_a_number():
    cells = ["1", "-", "-99.0", "5", "NA"]
    assert fit_mean(cells, "--na", "-", "--na", "-99") == pytest.approx(3)


def test_late_word_is_an_error_and_never_a_category(small_blocks):
    message = get_error(["1", "2"] * 200 + ["many"])
    assert "line 402: the column 'x' is of numbers but holds 'many'" in message
    assert get_labels(["1", "2", "many"], term="C(x)") == ["1", "2", "many"]


@pytest.mark.parametrize("pattern", ["{} b", "{}m", "{} kg", "${}bn", "{} M€", "CHF {}*"])
def test_numbers_with_unknown_notation_are_never_categories(pattern):
    assert "line 2" in get_error([pattern.format(number) for number in (1.5, 2.5, 1.5, 3.25)])


@pytest.mark.parametrize(
    "cells",
    [
        ["High", "Low", "None"],
        ["+", "-", "neutral"],
        ["E1", "E2", "F1"],
        ["A", "A+", "A-"],
        ["1A", "1B", "2A"],
        ["1", "a", "b"],
        ["18-24", "25-34", "65+"],
    ],
)
def test_labels_that_resemble_something_else(cells):
    assert get_labels(cells) == cells


def test_none_is_a_label_however_late_the_others_come(small_blocks):
    result = fit_json("ols", "y ~ x", save_cells(["None"] * 300 + ["Low", "High"] * 5))
    assert result["nobs"] == 310


def test_empty_and_na_are_missing_labels():
    assert get_labels(["north", "", "NA", "#N/A", "south"]) == ["north", "south"]


def test_na_among_codes_needs_an_option():
    cells = ["ZA", "NA", "BW"]
    assert "line 3" in get_error(cells)
    assert get_labels(cells, "--na", "NA") == ["BW", "ZA"]
    assert get_labels(cells, "--na", "") == ["BW", "NA", "ZA"]


def test_labels_are_trimmed_and_normalized():
    assert get_labels(["caf\xe9", " cafe\u0301 ", "a\xa0b", "a b"]) == ["a b", "caf\xe9"]
    assert get_labels(["a", "a\0", "b", "b"]) == ["a", "b"]


@pytest.mark.parametrize("other", ["West", "west.", "ｗｅｓｔ"])
def test_similar_labels_need_an_option(other):
    cells = ["west", "east", other, "west"]
    message = get_error(cells)
    assert f"line 4: '{other}' and 'west'" in message and "--similar-labels" in message
    assert get_labels(cells, "--similar-labels", "merge") == ["east", "west"]
    assert get_labels(cells, "--similar-labels", "keep") == sorted(["east", "west", other])


def test_similar_labels_are_found_among_thousands():
    assert "'FIRM7' and 'firm7'" in get_error(
        [f"firm{row // 2}" for row in range(9000)] + ["FIRM7"]
    )


@pytest.mark.parametrize("number", ["{}.5", "{}%"])
def test_distinct_numbers_outweigh_a_frequent_word(number):
    cells = ["N/A", *["withheld"] * 20, *map(number.format, (1, 2, 6))]
    assert "'withheld'" in get_error(cells)
    assert fit_mean(cells, "--na", "withheld") == pytest.approx(3.5 if number == "{}.5" else 0.03)


def test_numbers_as_labels_sort_by_value_and_keep_their_zeros():
    assert get_labels(["10", "9", "9.0", "007"], term="C(x)") == ["007", "9.0", "10"]


def test_identifiers_never_pass_through_a_float():
    identifiers = [str(2**63 + step) for step in range(3)]
    results = fit_json_lines("ols", "y ~ 1", save_cells(identifiers * 3), "--by", "x")
    assert [result["group"]["x"] for result in results] == identifiers
