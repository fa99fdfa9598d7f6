"""pandas and polars frames as input, which follow the value rules of Parquet files."""

import csv
import datetime
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from regress_cli.data.column_store import Storage
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import DataError, UsageError
from regress_cli.io.load import load_dataset
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import create_source
from regress_cli.io.text_rows import read_text_rows

X = ColumnKey("x")
TIMES = pd.to_datetime(["2020-07-01 12:30", None, "2020-01-01 00:00"])
PARQUET_COLUMNS = {
    "float32": pd.Series([0.2, None, 0.1], dtype="float32"),
    "nullable integer": pd.Series([2, None, 1], dtype="Int64"),
    "nullable float32": pd.Series([0.2, None, 0.1], dtype="Float32"),
    "nullable boolean": pd.Series([True, None, False], dtype="boolean"),
    "boolean": pd.Series([True, True, False]),
    "arrow": pd.Series([2.5, None, 1], dtype="double[pyarrow]"),
    "text": pd.Series(["b ", None, "a"]),
    "numeric text": pd.Series(["1,234.5", "NA", "2"], dtype=object),
    "decimal": pd.Series([Decimal("1.5"), None, Decimal("2.5")]),
    "categorical": pd.Categorical(["low", None, "high"], ["low", "mid", "high"]),
    "numeric categorical": pd.Categorical([10, 10, 9]),
    "datetime": TIMES,
    "date": pd.Series([datetime.date(2020, 2, 1), None, datetime.date(2020, 1, 1)]),
    "time zone": TIMES.tz_localize("Europe/Paris"),
    **{f"period {unit}": TIMES.to_period(unit) for unit in ("Y", "Q", "M", "W", "D", "h")},
}


def load(*inputs, keys=(X,), **options):
    requirements = SimpleNamespace(keys=keys)
    sources = map(create_source, inputs)
    return load_dataset(sources, InputOptions(**options), Storage(2**28), lambda _: requirements)[0]


def read_values(*inputs, name="x", **options):
    key = ColumnKey(name)
    dataset = load(*inputs, keys=[key], **options)
    values = dataset.columns[key].read_all().tolist()
    if key in dataset.labels:
        return [dataset.labels[key].text[code] if code >= 0 else None for code in values]
    return [None if np.isnan(value) else value for value in values]


@pytest.mark.parametrize("name", PARQUET_COLUMNS)
def test_pandas_column_equals_its_parquet_file(name):
    frame = pd.DataFrame({"x": PARQUET_COLUMNS[name]})
    original = frame.copy()
    frame.to_parquet("d.parquet")
    actual, expected = load(frame), load(Path("d.parquet"))
    assert_array_equal(actual.columns[X].read_all(), expected.columns[X].read_all())
    assert actual.labels.keys() == expected.labels.keys()
    for key, labels in expected.labels.items():
        assert actual.labels[key].text.to_list() == labels.text.to_list()
        assert_array_equal(actual.labels[key].numbers, labels.numbers)
        assert_array_equal(actual.labels[key].periods, labels.periods)
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Series([1, "2.5", None, 3.25, pd.NA, "NA"]), [1, 2.5, None, 3.25, None, None]),
        (pd.Series(["a", 1, 1.0, "b", "c", np.nan]), ["a", "1", "1", "b", "c", None]),
        (pd.Series([2**70, 1]), [2.0**70, 1]),
        (pd.Series([None, None]), [None, None]),
        (pd.Series([0, 1.5], dtype="Sparse[float]"), [0, 1.5]),
        (pd.Series(np.array([1, 2], ">f8")), [1, 2]),
        (pd.cut([1, 15], [0, 5, 20]), ["(0, 5]", "(5, 20]"]),
        (pd.Categorical(TIMES.to_period("Q")), ["2020Q3", None, "2020Q1"]),
        (pd.Categorical([None, None]), [None, None]),
        (pd.to_datetime(["2020-01-01 12:00+05:17"]), ["2020-01-01 12:00:00+05:17"]),
    ],
)
def test_pandas_values_without_a_parquet_type(values, expected):
    assert read_values(pd.DataFrame({"x": values})) == expected


def test_decimal_option_does_not_change_floats_in_a_mixed_column():
    assert read_values(pd.DataFrame({"x": [1.234, "2,5"]}), decimal=",") == [1.234, 2.5]


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"x": pd.Categorical([1, 2], [2, 1])}), ["2", "1"]),
        (pl.DataFrame({"x": ["a", "b"]}, {"x": pl.Enum(["b", "c", "a"])}), ["b", "a"]),
        (pl.LazyFrame({"x": ["10", "9"]}, {"x": pl.Categorical}), ["9", "10"]),
    ],
)
def test_category_order(frame, expected):
    assert load(frame).labels[X].text.to_list() == expected


def test_named_index_levels_and_non_string_names_are_columns():
    frame = pd.DataFrame({"x": [1, 2], "g": ["a", "b"], 2020: [3, 4]})
    assert read_values(frame, name="2020") == [3, 4]
    assert read_values(frame.set_index(["g", "x"])) == [1, 2]
    assert read_values(frame.set_index("x", drop=False)) == [1, 2]
    assert read_values(frame.groupby("g").agg({"x": ["max"]}), name="x_max") == [1, 2]


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
class TestEveryFrameType:
    def test_stacks_with_a_path(self, frame_type):
        Path("d.csv").write_text("x,y\n1,2\n")
        assert read_values("d.csv", frame_type({"X": [3.5]})) == [1, 3.5]

    def test_error_has_the_row_number(self, frame_type):
        with pytest.raises(DataError, match=r"data frame, row 140001: .*oops"):
            load(frame_type({"x": ["1"] * 140_000 + ["oops"]}))

    def test_float64_column_is_not_copied(self, frame_type):
        frame = frame_type({"x": np.arange(1000.0)})
        values = (frame.collect() if frame_type is pl.LazyFrame else frame)["x"].to_numpy()
        assert np.shares_memory(load(frame).columns[X].read_all(), values)

    def test_total_label_in_an_unused_column(self, frame_type):
        frame = frame_type({"g": [*"abcd", "Total"], "x": [1.5, 2.25, 4, 8, 15.75]})
        assert load(frame).totals_rows == [4]

    def test_nested_column_is_rejected_only_if_used(self, frame_type):
        frame = frame_type({"x": [1, 2], "items": [[1], [2, 3]]})
        assert read_values(frame) == [1, 2]
        with pytest.raises(DataError, match="holds values of type"):
            read_values(frame, name="items")

    def test_no_rows(self, frame_type):
        with pytest.raises(DataError, match=r"data frame: .*no rows"):
            load(frame_type({"x": []}))

    def test_layout_option_is_rejected(self, frame_type):
        with pytest.raises(UsageError, match="--skip does not apply to a data frame"):
            load(frame_type({"x": [1]}), skip=1)

    def test_text_rows(self, frame_type):
        source = create_source(frame_type({"x": [1.0, None], "g": ["a", "b"]}), is_replayable=True)
        names, frames = read_text_rows([source], InputOptions(), lambda _: SimpleNamespace(keys=[]))
        assert names == ["x", "g"]
        assert pl.concat(frames).rows() == [("1", "a"), (None, "b")]


@pytest.mark.parametrize("is_replayable", [False, True])
def test_failing_query_is_a_data_error(is_replayable):
    query = pl.LazyFrame({"x": ["a"]}).cast(pl.Int64)
    with pytest.raises(DataError, match="data frame cannot be evaluated"):
        load(create_source(query, is_replayable).frame)


@pytest.mark.parametrize("data", [None, b"d.csv", {"x": [1]}, pd.Series([1]), np.eye(2)])
def test_other_types_are_rejected(data):
    with pytest.raises(UsageError, match=f"not {type(data).__name__}"):
        create_source(data)


def test_csv_field_size_limit_is_unchanged_and_does_not_apply():
    Path("d.csv").write_text(f'x,note\n1,a"b\n2,{"c" * 200_000}\n')
    assert read_values("d.csv") == [1, 2]
    assert csv.field_size_limit() == 131_072


def test_polars_and_paths_do_not_import_pandas():
    Path("d.csv").write_text("x,y\n1,2\n")
    script = """
import sys, types, polars
from regress_cli.data.column_store import Storage
from regress_cli.data.sample import ColumnKey
from regress_cli.io import load, options, sources
inputs = map(sources.create_source, ["d.csv", polars.DataFrame({"x": [1], "g": ["a"]})])
requirements = types.SimpleNamespace(keys=[ColumnKey("x")])
dataset, _ = load.load_dataset(inputs, options.InputOptions(), Storage(99), lambda _: requirements)
print(dataset.row_count, "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2 False\n"
