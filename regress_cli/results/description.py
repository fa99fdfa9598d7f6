"""The result of `describe`: one row for each group and column."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.data.dataset import Labels
from regress_cli.data.dates import NotDatesError, parse_date_candidates, parse_dates
from regress_cli.errors import DataError
from regress_cli.formula.evaluator import Variable
from regress_cli.headers import make_names_unique
from regress_cli.inference.descriptive import STATISTICS, summarize_groups
from regress_cli.results.table_stream import TableStream
lazy from regress_cli.inference.unit_root import compute_dickey_fuller, compute_mackinnon_p

COUNTS = ("count", "missing", "distinct")
UNIT_ROOT_COLUMNS = ("adf", "adf_p_value")
_DISPLAY_COLUMNS = ("group", "histogram", "first", "last")


class Description(Struct, frozen=True):
    """`rows` has the public columns, and for display the `group` index, the `histogram` counts,
    and the `first` and `last` label in sorted order. `groups` has the labels of each group."""

    rows: pl.DataFrame
    groups: pl.DataFrame
    notes: Sequence[str]  # about the input
    method_notes: Sequence[str]  # about the statistics, for a published table too

    def build_table(self) -> pl.DataFrame:
        table = self.rows.drop(_DISPLAY_COLUMNS)
        names = make_names_unique(self.groups.columns, table.columns)
        labels = (
            column.gather(self.rows["group"]).alias(name)
            for name, column in zip(names, self.groups, strict=True)
        )
        return pl.DataFrame([*labels, *table])

    def open_stream(self) -> TableStream:
        table = self.build_table()
        columns = {str(index): column for index, column in enumerate(table)}
        return TableStream(table.columns, [pl.DataFrame(columns)])


class Grouping(Struct, frozen=True):
    """Group g is rows bounds[g] to bounds[g + 1]. `periods` is negative in untested rows."""

    bounds: Array
    weights: Array | None
    is_frequency: bool
    periods: Array | None
    date_format: str | None = None


def describe_variable(
    variable: Variable, values: Array, grouping: Grouping, is_tested: bool
) -> pl.DataFrame:
    """One row per group, with the type and the statistics of `values` (n,): floats or codes.

    Without `is_tested`, the columns of the unit-root test are empty.
    """
    labels, type_name = variable.labels, str(variable.kind)
    text = None
    if variable.kind == "labels":
        assert labels is not None
        type_name, ranks = _classify_labels(labels, grouping.date_format)
        if ranks is None:
            text, ranks = labels.text.clear(len(labels.text)), np.arange(len(labels.text))
        elif labels.numbers is None:
            text = labels.text.gather(ranks.argsort())
        values = np.append(ranks if labels.numbers is None else labels.numbers, np.nan)[values]
    summary = summarize_groups(values, grouping.bounds, grouping.weights, grouping.is_frequency)
    table = pl.DataFrame(summary, nan_to_null=True).cast(dict.fromkeys(COUNTS, pl.Int64))
    first = last = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    if text is not None:
        first, last = (text.gather(table[name].cast(pl.Int64)) for name in ("min", "max"))
        table = table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in STATISTICS)
    if not summary["count"].any():
        type_name = "empty"
    table = table.with_columns(type=pl.lit(type_name), first=first, last=last)
    table = table.select("type", *COUNTS, *STATISTICS, *_DISPLAY_COLUMNS[1:])
    if grouping.periods is not None:
        tests = np.full((len(UNIT_ROOT_COLUMNS), len(table)), np.nan)
        if is_tested and type_name == "number":
            _fill_unit_root_tests(tests, values, grouping.periods, grouping.bounds)
        table = table.hstack(
            pl.DataFrame(dict(zip(UNIT_ROOT_COLUMNS, tests, strict=True)), nan_to_null=True)
        )
    return table.with_row_index("group")


def _classify_labels(labels: Labels, date_format: str | None) -> tuple[str, Array | None]:
    """The type's name, and each label's rank (labels,): for dates, chronological or None."""
    text, ranks = labels.text, np.arange(len(labels.text))
    if labels.numbers is not None:
        return "boolean" if text.is_in(["False", "True"]).all() else "category", ranks
    if labels.category_error:
        return "mixed" if text.str.contains(r"\d").any() else "text", ranks
    if labels.periods is not None:
        return "date", ranks
    # A sample rejects most text before the whole column is parsed.
    if not len(text) or not parse_date_candidates(text.head(100), date_format):
        return "text", ranks
    try:
        return "date", parse_dates(text, "", date_format).argsort(kind="stable").argsort()
    except NotDatesError:
        return "text", ranks
    except DataError:  # the order of day and month is ambiguous
        return "date", None


def _fill_unit_root_tests(tests: Array, values: Array, periods: Array, bounds: Array) -> None:
    rows = np.flatnonzero(np.isfinite(values) & (periods >= 0))
    for group, series_rows in enumerate(np.split(rows, rows.searchsorted(bounds[1:-1]))):
        if test := compute_dickey_fuller(values[series_rows], periods[series_rows]):
            tests[:, group] = test.statistic, compute_mackinnon_p(test.statistic)
