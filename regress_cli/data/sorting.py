"""Sorting a dataset by group, unit and time."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array, combine_codes, find_run_starts, renumber_codes
from regress_cli.data.column_store import Column
from regress_cli.data.dataset import Dataset
from regress_cli.data.sample import GROUP, ROW, TIME, UNIT, ColumnKey
from regress_cli.data.time_scale import parse_if_dates
from regress_cli.errors import DataError, format_count, format_list
from regress_cli.parallel import map_in_order

_CHUNK_ROWS = 2**18


class SortKeys(Struct, frozen=True):
    by: tuple[ColumnKey, ...] = ()
    panel: ColumnKey | None = None
    time: tuple[ColumnKey, ...] = ()

    @property
    def keys(self) -> tuple[ColumnKey, ...]:
        return (*self.by, *([self.panel] if self.panel else []), *self.time)


class Groups(Struct, frozen=True):
    """Group g is rows bounds[g] to bounds[g + 1]. Rows that belong to none come before them."""

    bounds: Array
    codes: dict[ColumnKey, Array]

    def __len__(self) -> int:
        return len(self.bounds) - 1


def sort_dataset(dataset: Dataset, order: SortKeys, date_format: str | None) -> Groups:
    """Sorts by `order` and any TIME column, and adds the ROW, GROUP and UNIT columns."""
    if not order.keys:
        return Groups(np.array([0, dataset.row_count]), {})
    group = _compute_group_codes(dataset, order.by, date_format)
    unit = None
    if order.panel:  # the missing code, -1, sorts first and is masked later
        codes = dataset.columns[order.panel].read_all() + 1
        unit = codes if group is None else combine_codes([group, codes])[0]
    ranks = dataset.columns[TIME].read_all() if order.time else None
    permutation = compute_sort_order(
        [k for k in (group if unit is None else unit, ranks) if k is not None]
    )
    if permutation is not None:
        _permute_rows(dataset, permutation)
        group, unit = (
            codes if codes is None else codes.take(permutation) for codes in (group, unit)
        )
    if unit is not None:
        dataset.set_column(UNIT, unit)
    if group is None:
        return Groups(np.array([0, dataset.row_count]), {})

    dataset.set_column(GROUP, group - 1)
    starts = find_run_starts(group)
    if group[0] == 0:
        names = format_list(key.name for key in order.by)
        if len(starts) == 1:
            raise DataError(f"--by: no row has a value of {names}")
        rows = format_count(starts[1], "row")
        dataset.warnings.append(f"{rows} with no value of {names} left out")
        starts = starts[1:]
    labels = {key: dataset.columns[key].read_all()[starts] for key in order.by}
    return Groups(np.append(starts, dataset.row_count), labels)


def _permute_rows(dataset: Dataset, permutation: Array) -> None:
    """Permute in chunks, which run in parallel and reuse the memory of the previous column."""
    starts = range(0, dataset.row_count, _CHUNK_ROWS)
    parts = [permutation[start : start + _CHUNK_ROWS] for start in starts]
    for key in list(dataset.columns):
        values = dataset.columns.pop(key).read_all()
        dataset.columns[key] = Column(dataset.storage, map_in_order(values.take, parts))
    if ROW not in dataset.columns:
        dataset.set_column(ROW, permutation)


def _compute_group_codes(
    dataset: Dataset, keys: Sequence[ColumnKey], date_format: str | None
) -> Array | None:
    """Consecutive from 1 in sorted order; 0 where any part is missing."""
    if not keys:
        return None
    parts = [_compute_sort_codes(dataset, key, date_format) for key in keys]
    if len(parts) == 1:
        return parts[0] + 1
    is_complete = np.logical_and.reduce([part >= 0 for part in parts])
    combined = np.zeros(dataset.row_count, np.int32)
    combined[is_complete] = combine_codes([part[is_complete] for part in parts])[0] + 1
    return combined


def _compute_sort_codes(dataset: Dataset, key: ColumnKey, date_format: str | None) -> Array:
    """The column's codes, renumbered in the order of time if its labels are dates."""
    codes, labels = dataset.columns[key].read_all(), dataset.labels[key].text
    # Numbers are in order already, whatever they stand for.
    if not len(labels) or (labels[0].isdigit() and not date_format):
        return codes
    instants = parse_if_dates(labels, date_format)
    if instants is None:
        return codes
    ranks = np.argsort(np.argsort(instants, kind="stable"))
    return np.asarray(np.concatenate((ranks, [-1]), dtype=np.int32)[codes])


def compute_sort_order(keys: list[Array]) -> Array | None:
    """The stable order by the keys, or None if the rows are in it already."""
    row_count = len(keys[0])
    combined = keys[0].astype(np.int64)
    combined += 1
    for key in keys[1:]:
        combined *= int(key.max()) + 2
        combined += key + 1
    if (combined[1:] >= combined[:-1]).all():
        return None
    if int(combined.max()) >= 2**62 // (2 * row_count):
        combined = renumber_codes(combined)[0].astype(np.int64)
    # Sorting keys with the row number in their low bits is several times quicker than argsort.
    bits = row_count.bit_length()
    combined <<= bits
    combined |= np.arange(row_count, dtype=np.min_scalar_type(-row_count))
    combined.sort()
    combined &= (1 << bits) - 1
    return combined
