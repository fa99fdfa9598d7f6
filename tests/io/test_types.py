"""What Stata and Parquet files state about a column: float32, labels, categories and dates."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from support import fit_csv, fit_json, fit_json_lines, get_statistic, run_failing, write_input

from regress_cli.data.column_store import Storage
from regress_cli.data.sample import ColumnKey
from regress_cli.io.load import load_dataset
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source
from regress_cli.io.typed import convert_to_float64

EDUCATION = {1: "low", 2: "mid", 3: "high"}


def read_labels(*files, name="t"):
    class Requirements:
        keys = (ColumnKey(name, as_labels=True),)

    dataset, _ = load_dataset(
        map(Source, files), InputOptions(), Storage(2**20), lambda headers: Requirements
    )
    return dataset.labels[Requirements.keys[0]]


def get_levels(*arguments, term="g"):
    names = fit_json("ols", f"y ~ 0 + {term}", *arguments)["coefficients"]
    return [name.removeprefix(term)[1:-1] for name in names]


def get_slope(formula, *arguments):
    _, slope = get_statistic(fit_json("ols", formula, *arguments), "estimate")
    return slope


def save_wave(name, codes, labels=None):
    """The slope of y on the code is 10."""
    frame = pd.DataFrame({"g": codes * 2, "y": 10.0 * np.array(codes * 2)})
    frame["y"] += np.repeat([1, -1], len(codes))
    frame.to_stata(name, value_labels={"g": labels} if labels else None)
    return name


def save_dates(values, display_format):
    frame = pd.DataFrame({"t": np.array(values, float), "y": np.arange(len(values)) ** 2.0})
    pyreadstat.write_dta(frame, "dates.dta", variable_format={"t": display_format})
    return "dates.dta"


def test_float32_is_its_shortest_decimal():
    random = np.random.default_rng(0)
    bit_patterns = random.integers(0, 0x7F800000, 50_000, np.uint32).view(np.float32)
    ordinary = random.normal(0, 100, 50_000).round(2)
    edges = [0, np.nan, np.inf, *10.0 ** np.arange(-20, 20), *2.0 ** np.arange(-50, 30)]
    values = np.concatenate([bit_patterns, ordinary, edges]).astype(np.float32)
    expected = values.astype(str).astype(float)
    np.testing.assert_array_equal(convert_to_float64(pl.Series(values)), expected)


def test_code_with_two_labels_is_a_number_but_not_a_category():
    first = save_wave("a", [1, 2, 3], EDUCATION)
    second = save_wave("b", [1, 2, 3, 4], {1: "none", 2: "low", 3: "mid", 4: "high"})
    assert get_slope("y ~ I(g * 1)", first, second) == pytest.approx(10)
    assert "'low' in one file and 'none'" in run_failing(3, "ols", "y ~ C(g)", first, second)


@pytest.mark.parametrize("term", ["g", "C(g)"])
@pytest.mark.parametrize("step", [1, -1])
def test_labels_name_the_codes_of_an_unlabeled_wave(term, step):
    files = [save_wave("a", [1, 2, 3], EDUCATION), save_wave("b", [1, 2, 3])][::step]
    assert get_levels(*files, term=term) == ["low", "mid", "high"]


def test_label_may_spell_another_code():
    file = save_wave("a", [1, 2, 3, 5], {1: "0", 2: "1", 3: "5"})
    assert get_slope("y ~ I(g * 1)", file) == pytest.approx(10)
    assert get_levels(file) == ["0", "1", "5 (3)", "5"]
    assert get_levels(file, "--na", "1") == ["1", "5 (3)", "5"]


def test_na_may_name_a_value_label():
    file = save_wave("a", [-9, 10, 20, 30], {-9: "Refused"})
    assert fit_json("ols", "y ~ g", file, "--na", "Refused")["nobs"] == 6


def test_one_frequent_labeled_value_keeps_the_column_numeric():
    assert get_slope("y ~ g", save_wave("a", [0] * 9 + [5, 7], {0: "none"})) == pytest.approx(10)


def test_value_label_may_say_total():
    frame = pd.DataFrame({"g": [1, 2, 3, 4], "y": [1.25, 7.5, 3.5, 12.25], "x": [1, 5, 2, 2]})
    frame.to_stata("a", value_labels={"g": EDUCATION | {4: "Total"}})
    assert "row 4" in run_failing(3, "ols", "y ~ x", "a")


@pytest.mark.parametrize(
    ("display_format", "value", "expected"),
    [
        ("%td", 21915, "2020-01-01"),
        ("%-td", -1, "1959-12-31"),
        ("%d", 21915, "2020-01-01"),
        ("%tdDD/NN/CCYY", 21915, "2020-01-01"),
        ("%tc", 21915 * 86_400_000 + 1000, "2020-01-01 00:00:01"),
        ("%tC", 21915 * 86_400_000 + 28_000, "2020-01-01 00:00:01"),  # after 27 leap seconds
        ("%tw", 3124, "2020w5"),
        ("%tm", 720, "2020-01"),
        ("%tq", -1, "1959Q4"),
        ("%th", 120, "2020h1"),
        ("%ty", 2020, "2020"),
    ],
)
def test_stata_date_is_an_integer_or_its_text(display_format, value, expected):
    values = [value, value + 1, np.nan, value + 7]
    file = save_dates(values, display_format)
    labels = read_labels(file)
    assert labels.text[0] == expected and len(labels.text) == 3
    if display_format in ("%tw", "%tm", "%tq", "%th", "%ty"):
        assert labels.periods.tolist() == [value, value + 1, value + 7]
    else:
        assert labels.periods is None
    slope = get_slope(f"y ~ I(t - {value})", file)
    assert slope == pytest.approx(np.polyfit([0, 1, 7], [0, 1, 9], 1)[0])
    assert fit_csv("ols", "y ~ 1", file, "--show", "rows")["t"].astype(str)[0].startswith(expected)


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_parquet_categories_are_in_stored_order(term):
    cells, order = ["b", "a", "c"] * 4, ["c", "unused", "a", "b"]
    frame = pd.DataFrame({"y": np.arange(12.0) ** 2})
    frame.assign(g=pd.Categorical(cells, order)).to_parquet("pandas", row_group_size=2)
    pl.from_pandas(frame).with_columns(g=pl.Series(cells, dtype=pl.Enum(order))).write_parquet(
        "enum"
    )
    pl.from_pandas(frame).with_columns(g=pl.Series(cells, dtype=pl.Categorical)).write_parquet(
        "cat"
    )
    assert get_levels("pandas", term=term) == get_levels("enum", term=term) == ["c", "a", "b"]
    assert get_levels("cat", term=term) == ["a", "b", "c"]


@pytest.mark.parametrize("cells", [[4, 6, 10], ["4", "6", "10"]])
def test_parquet_categories_may_spell_numbers(cells):
    frame = pd.DataFrame({"y": [41, 60, 99, 39, 60, 101], "g": pd.Categorical(cells * 2, cells)})
    frame.to_parquet("data")
    assert get_levels("data") == ["4", "6", "10"]
    assert get_slope("y ~ I(g * 1)", "data") == pytest.approx(10)
    assert "C(g)" in run_failing(3, "ols", "y ~ g", write_input(frame), "data")
    assert get_levels(write_input(frame), "data", term="C(g)") == ["4", "6", "10"]


def test_zoned_timestamps_are_instants():
    times = pd.date_range("2021-11-07 05:00", periods=2, freq="h", tz="UTC")
    frame = pd.DataFrame({"t": times.tz_convert("America/New_York").repeat(2), "y": [1, 2, 4, 8]})
    frame.to_parquet("data")
    groups = [
        result["group"]["t"] for result in fit_json_lines("ols", "y ~ 1", "data", "--by", "t")
    ]
    assert groups == ["2021-11-07 01:00:00-04:00", "2021-11-07 01:00:00-05:00"]


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "D", "W", "W-WED", "h"])
def test_pandas_periods(frequency):
    periods = pd.period_range("1969-12-30 01:00", periods=14, freq=frequency)
    pd.DataFrame({"t": periods.insert(1, pd.NaT)}).to_parquet("data")
    labels = read_labels("data")
    text = periods.strftime("%Y-%m-%d %H:%M:%S") if frequency == "h" else periods.astype(str)
    assert labels.text.to_list() == [entry.rpartition("/")[2] for entry in text]
    if frequency[0] in "YQM":
        assert np.diff(labels.periods).tolist() == [1] * 13
