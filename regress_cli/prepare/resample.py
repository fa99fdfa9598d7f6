"""--frequency: collapsing a dataset to one row for each unit and calendar period."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array, combine_codes, find_run_starts, renumber_codes
from regress_cli.data.dataset import Dataset, Labels, SourceLocations
from regress_cli.data.sample import ColumnKey
from regress_cli.data.sorting import compute_sort_order
from regress_cli.errors import DataError, UsageError, format_count, quote_text
from regress_cli.prepare.key_columns import (
    KeyColumn,
    compact_labels,
    find_distinct_instants,
    floor_instants,
)

METHODS = ("last", "first", "mean", "sum")
_LABEL_FORMATS = {"week": "%Y-%m-%d", "month": "%Y-%m", "quarter": "%YQ%q", "year": "%Y"}


class AggregationRule(Struct, frozen=True):
    default: str
    exceptions: Mapping[str, str]  # by column name


def parse_aggregation_rule(text: str) -> AggregationRule:
    items = [[each.strip() for each in item.rpartition("=")] for item in text.split(",")]
    defaults = [method.lower() for _, sign, method in items if not sign]
    exceptions = {name.strip("`"): method.lower() for name, sign, method in items if sign}
    if len(defaults) != 1 or not {*defaults, *exceptions.values()} <= set(METHODS):
        raise UsageError(
            f"--aggregate takes one of {', '.join(METHODS)}, then any exceptions, as in "
            f"last,Volume=sum; not {quote_text(text)}"
        )
    return AggregationRule(defaults[0], exceptions)


class _SelectedLocations(SourceLocations):
    def __init__(self, source: SourceLocations, rows: Array) -> None:
        super().__init__()
        self._source, self._rows, self.row_count = source, rows, len(rows)

    def locate_row(self, row: int) -> str:
        if row >= len(self._rows):  # appended by --horizon
            return super().locate_row(row)
        return self._source.locate_row(int(self._rows[row]))


def collapse_dataset(
    dataset: Dataset,
    name: str,
    units: Sequence[ColumnKey],
    time: tuple[Sequence[ColumnKey], KeyColumn],
    period: str,
    rule: AggregationRule,
    selectors: Sequence[ColumnKey] = (),
    filtered_names: Collection[str] = (),
    model_names: Collection[str] = (),
) -> Dataset:
    """`time` is the time's keys and their values. Its labels become the periods' names.

    Where dates repeat within `units`, the columns `selectors` also distinguish the units.
    `filtered_names` are the columns that --where reads from the collapsed rows, and
    `model_names` those by which a --model selects or groups them.
    """
    (time_keys, times), locate_row = time, dataset.locations.locate_row
    if times.instants is None:
        raise DataError(
            f"--frequency needs dates, but {quote_text(times.name)} holds values such as "
            f"{quote_text(times.labels.text[0])}; see --date-format"
        )
    if dataset.totals_rows:
        raise DataError(
            f"{locate_row(dataset.totals_rows[0])}: this row sums up the others; remove it, or "
            "use it as data with --keep-totals"
        )
    block, ordered = dataset.get_sample().read_all(), times.get_ordered_instants()
    is_time = ~np.isnat(ordered)
    label_ranks = np.where(is_time, find_distinct_instants(ordered).searchsorted(ordered), -1)
    instants = np.empty(label_ranks.max() + 1, ordered.dtype)  # the local time of each rank
    instants[label_ranks[is_time]] = times.instants[is_time]
    ranks = np.append(label_ranks, -1)[times.read_codes(block)]
    parts = [_encode_unit(block[key]) for key in units]
    unit_codes = combine_codes(parts or [np.zeros_like(ranks)])[0]
    order = compute_sort_order([unit_codes, ranks])
    order = np.flatnonzero(ranks >= 0) if order is None else order[ranks[order] >= 0]
    period_starts, period_codes = np.unique(floor_instants(instants, period), return_inverse=True)
    unit_codes, ranks = unit_codes[order], ranks[order]
    starts = find_run_starts(unit_codes, period_codes[ranks])
    is_repeated = (ranks[1:] == ranks[:-1]) & (unit_codes[1:] == unit_codes[:-1])
    if selectors and is_repeated.any():
        units = [*units, *selectors]
        return collapse_dataset(
            dataset, name, units, time, period, rule, (), filtered_names, model_names
        )
    # Expressions read the keys as columns of their own, which must not be summed or averaged.
    key_methods = {key.name: "last" for key in units}
    key_methods |= {key.name: "first" if len(time_keys) > 1 else "last" for key in time_keys}

    locations = _SelectedLocations(dataset.locations, order[starts])
    collapsed = replace(dataset, columns={}, labels={}, locations=locations)
    methods = set()
    for key in (key for key in dataset.columns if key not in time_keys):
        method, labels = rule.exceptions.get(key.name, rule.default), dataset.labels.get(key)
        if key.name in key_methods:
            method = key_methods[key.name]
        else:
            methods.add(method)
        if is_repeated.any() and key.name in model_names and key.name not in key_methods:
            raise DataError(
                f"{name}: dates repeat, and --frequency pools their rows before a --model reads "
                f"{quote_text(key.name)}; name the unit with --panel outside --model"
            )
        if is_repeated.any() and method in ("first", "last") and key.name not in key_methods:
            first, second = map(locate_row, order[is_repeated.argmax() :][:2].tolist())
            raise DataError(
                f"{second}: this {times.name} is repeated from {first}, so neither is the "
                f"{method}; name the unit with --panel or --by, or --on in a joined file"
            )
        if is_repeated.any() and key.name in filtered_names and key.name not in key_methods:
            collapsed.warnings.append(
                f"{name}: dates repeat, and --where sees the {method} of {quote_text(key.name)} "
                f"over all rows of a {period}; if they are of several units, give --panel"
            )
        values = block[key][order]
        if labels is None or (
            labels.numbers is not None and not key.as_labels and method in ("mean", "sum")
        ):
            numbers = values if labels is None else np.r_[labels.numbers, np.nan][values]
            collapsed.set_column(key, _aggregate_numbers(numbers, starts, method))
            continue
        codes = _select_valid(values, values >= 0, starts, method, -1)
        is_varying = (values >= 0) & (
            values != np.repeat(codes, np.diff(starts, append=len(order)))
        )
        if method in ("mean", "sum") and is_varying.any():
            raise DataError(
                f"{locate_row(int(order[is_varying.argmax()]))}: the labels of "
                f"{quote_text(key.name)} vary within a {period} and have no {method}; name the "
                f"unit with --panel, or give --aggregate '{rule.default},{key.name}=last'"
            )
        codes, collapsed.labels[key] = compact_labels(codes, labels)
        collapsed.set_column(key, codes)
    _label_periods(collapsed, time_keys, period_starts, period_codes[ranks[starts]], period)
    if len(starts) < len(order):
        collapsed.notes.append(
            f"{name}: {len(order):,} rows were collapsed to {len(starts):,}, one for each {period}"
            + f" ({' and '.join(sorted(methods))})" * bool(methods)
            + "."
        )
    if count := dataset.row_count - len(order):
        collapsed.warnings.append(f"{name}: {format_count(count, 'row')} with no date left out")
    return collapsed


def _encode_unit(values: Array) -> Array:
    """Nonnegative codes for label codes, or for numbers."""
    if values.dtype.kind == "f":
        return np.asarray(np.unique(values, return_inverse=True)[1])
    return np.asarray(values + 1)


def _select_valid(values: Array, is_valid: Array, starts: Array, method: str, fill: float) -> Array:
    """The first valid value of each run or, for any other `method`, the last."""
    indices, extended = np.arange(len(values)), np.append(values, np.array(fill, values.dtype))
    if method == "first":
        return np.asarray(
            extended[np.minimum.reduceat(np.where(is_valid, indices, len(values)), starts)]
        )
    return np.asarray(extended[np.maximum.reduceat(np.where(is_valid, indices, -1), starts)])


def _aggregate_numbers(values: Array, starts: Array, method: str) -> Array:
    is_valid = ~np.isnan(values)
    if method in ("first", "last"):
        return _select_valid(values, is_valid, starts, method, np.nan)
    counts: Array = np.add.reduceat(is_valid.astype(float), starts)
    sums: Array = np.add.reduceat(np.where(is_valid, values, 0), starts)
    return np.where(counts == 0, np.nan, sums / counts if method == "mean" else sums)


def _label_periods(
    dataset: Dataset, keys: Sequence[ColumnKey], period_starts: Array, codes: Array, period: str
) -> None:
    dates = pl.Series(period_starts)
    if len(keys) == 1:
        dataset.labels[keys[0]] = Labels(dates.dt.strftime(_LABEL_FORMATS[period]))
        dataset.set_column(keys[0], codes.astype(np.int32))
        return
    # A year and a quarter or month: the period is named by its first one. Quarters are told
    # from months by the column's name, as `parse_year_and_period` does.
    is_quarter = keys[1].name.lower().startswith("q")
    for key, parts in zip(
        keys, (dates.dt.year(), dates.dt.quarter() if is_quarter else dates.dt.month()), strict=True
    ):
        numbers = parts.to_numpy()[codes]
        dataset.labels[key] = Labels(pl.Series(np.unique(numbers)).cast(pl.String))
        dataset.set_column(key, renumber_codes(numbers)[0])
