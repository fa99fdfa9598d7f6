"""Adding another dataset's columns, many to one, by keys that match by value."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.data.dataset import Dataset, Labels, normalize_numeric_labels
from regress_cli.data.sample import Block, ColumnKey
from regress_cli.errors import DataError, format_count, format_list, quote_text
from regress_cli.prepare.column_storage import store_column
from regress_cli.prepare.key_columns import PERIODS, KeyColumn, compact_labels, floor_instants

_EXAMPLE_COUNT = 3

type KeyPair = tuple[KeyColumn, KeyColumn]  # in the main and the joined file


def _choose_period(pair: KeyPair) -> str | None:
    """The calendar period by which the keys match; None unless both are dates."""
    left, right = pair
    if left.instants is None or right.instants is None:
        return None
    text = normalize_numeric_labels(pl.concat([left.labels.text, right.labels.text]))
    if (
        text.str.contains(r"^\d+$").all()
        and text.str.len_bytes().n_unique() == 1
        and len(text[0]) != 8
    ):
        return None  # years, months, or identifiers that resemble them: all match as numbers
    period, left_period = right.infer_period(), left.infer_period()
    instants = left.get_distinct_instants()
    names_periods = (
        left_period in PERIODS[3:] and (instants == floor_instants(instants, "month")).all()
    )
    return max(period, left_period, key=PERIODS.index) if names_periods else period


def _format_repeat_remedy(pairs: Sequence[KeyPair], periods: Sequence[str | None]) -> str:
    for (left, right), period in zip(pairs, periods, strict=True):
        if period and period != right.infer_period():
            return (
                f"it has several dates for each {period} of {quote_text(left.name)}; collapse "
                f"it with --time {left.name} --frequency {period} --aggregate last, mean or sum"
            )
    remedy = "remove one, or name all keys with --on"
    return f"{remedy}; or collapse dates with --frequency" if any(periods) else remedy


def _expand_exponents(text: pl.Series) -> pl.Series:
    """R writes the key 100000 as 1e+05. The sign distinguishes that from a code such as 12E05."""
    has_exponent = text.str.contains(r"^-?\d(\.\d+)?[eE][-+]\d+$")
    if not has_exponent.any():
        return text
    return text.cast(pl.Float64, strict=False).cast(pl.String).zip_with(has_exponent, text)


def _normalize_labels(labels: Labels, other: Labels) -> pl.Series:
    """7, 7.0 and, among whole numbers, 007 are one key; so are a labelled code and its number."""
    text, is_other_numeric = labels.text, not other.text.cast(pl.Float64, strict=False).has_nulls()
    if labels.numbers is not None and is_other_numeric:
        text = pl.Series(labels.numbers).cast(pl.String)
    text = normalize_numeric_labels(
        _expand_exponents(text)
        .str.replace(r"^(-?\d+\.\d*?)0+$", "${1}")
        .str.replace(r"^(-?\d+)\.$", "${1}")
    )
    is_integer = text.str.contains(r"^\d+$").all() and is_other_numeric
    stripped = text.str.replace(r"^0+(\d)", "${1}")
    return stripped if is_integer and stripped.n_unique() == text.n_unique() else text


def _encode_pair(pair: KeyPair, period: str | None) -> tuple[Array, Array]:
    """For each side's labels, codes that are equal where they match; -1 last, for no label."""
    if period is None:
        values = [_normalize_labels(a.labels, b.labels) for a, b in (pair, pair[::-1])]
    elif period == "instant":
        values = [pl.Series(key.get_ordered_instants()) for key in pair]
    else:
        values = [
            pl.Series(floor_instants(k.instants, period)) for k in pair if k.instants is not None
        ]
    ranks = pl.concat([each.alias("") for each in values]).rank("dense").cast(pl.Int64)
    left, right = np.split(ranks.fill_null(-1).to_numpy(), [len(values[0])])
    return np.append(left, -1), np.append(right, -1)


def join_dataset(
    dataset: Dataset,
    other: Dataset,
    name: str,
    pairs: Sequence[KeyPair],
    columns: Mapping[ColumnKey, ColumnKey],
) -> None:
    """Adds `columns` to `dataset`, each from its key in `other`, the file `name`."""
    periods = list(map(_choose_period, pairs))
    encodings = list(map(_encode_pair, pairs, periods, strict=True))
    radices = [int(max(codes.max() for codes in each)) + 1 for each in encodings]

    def compute_keys(side: int, block: Block) -> Array:
        keys = np.zeros(block.row_count, np.int64)
        for pair, encoding, radix in zip(pairs, encodings, radices, strict=True):
            codes = encoding[side][pair[side].read_codes(block)]
            keys = np.where((codes < 0) | (keys < 0), -1, keys * radix + codes)
        return keys

    def format_keys(side: int, block: Block, rows: Array) -> list[str]:
        columns = [(p[side].labels.text, p[side].read_codes(block)[rows].tolist()) for p in pairs]
        texts = ([text[code] if code >= 0 else "" for code in codes] for text, codes in columns)
        return list(map(", ".join, zip(*texts, strict=True)))

    other_rows = other.get_sample().read_all()
    other_keys = compute_keys(1, other_rows)
    order = np.argsort(other_keys, kind="stable")[np.count_nonzero(other_keys < 0) :]
    if len(repeats := np.flatnonzero(np.diff(other_keys[order]) == 0)):
        first, second = order[repeats[0] :][:2].tolist()
        key = quote_text(format_keys(1, other_rows, np.array([second]))[0])
        raise DataError(
            f"{other.locations.locate_row(second)}: the key {key} is repeated from "
            f"{other.locations.locate_row(first)}; {_format_repeat_remedy(pairs, periods)}"
        )
    sorted_keys, sorted_rows = np.append(other_keys[order], 2**63 - 1), np.append(order, -1)

    match_key = ColumnKey(f"\0match {len(dataset.match_keys)}")

    def match_rows(block: Block) -> Array:
        keys = compute_keys(0, block)
        indices = sorted_keys.searchsorted(keys)
        rows: Array = np.where(sorted_keys[indices] == keys, sorted_rows[indices], -1)
        return rows.astype(np.int32)

    def summarize_matches(block: Block) -> tuple[Array, int, dict[int, str]]:
        """The matched rows of `other`, the count of unmatched rows, and their first keys."""
        rows, examples = block[match_key], {}
        if len(unmatched := np.flatnonzero(rows < 0)):
            keys = compute_keys(0, block)
            firsts = np.sort(np.unique(keys[unmatched], return_index=True)[1])[:_EXAMPLE_COUNT]
            texts = format_keys(0, block, unmatched[firsts])
            examples = dict(zip(keys[unmatched[firsts]].tolist(), texts, strict=True))
        return np.unique_values(rows), len(unmatched), examples

    store_column(dataset, match_key, match_rows)
    is_used, unmatched_count, examples = np.zeros(other.row_count + 1, bool), 0, dict[int, str]()
    for rows, count, block_examples in dataset.get_sample().map_blocks(summarize_matches):
        is_used[rows], unmatched_count = True, unmatched_count + count
        examples |= {key: text for key, text in block_examples.items() if key not in examples}
    keys = list(examples.values())[:_EXAMPLE_COUNT]
    description = " and ".join(
        pair[0].name + f" (by {period})" * (period in PERIODS[3:])
        for pair, period in zip(pairs, periods, strict=True)
    )
    if unmatched_count == dataset.row_count:
        own_keys = format_list(format_keys(1, other_rows, order[:_EXAMPLE_COUNT]))
        raise DataError(
            f"no row matches {name} on {description}: keys such as {format_list(keys)} are not "
            f"among its own, such as {own_keys or 'none'}; check --on"
        )
    outcome = f"{format_count(unmatched_count, 'row')} had no match, first {format_list(keys)}"
    dataset.notes += [
        *other.notes,
        f"{name} was joined on {description}: {outcome if keys else 'every row matched'}.",
    ]
    dataset.warnings += other.warnings
    _copy_columns(dataset, other, match_key, is_used[:-1], columns)
    if unmatched_count and columns:
        dataset.match_keys |= {key.name: match_key for key in columns}
    else:
        del dataset.columns[match_key]


def _copy_columns(
    dataset: Dataset,
    other: Dataset,
    match_key: ColumnKey,
    is_used: Array,
    columns: Mapping[ColumnKey, ColumnKey],
) -> None:
    for key, own_key in columns.items():
        values = other.columns[own_key].read_all()
        if labels := other.labels.get(own_key):
            values, dataset.labels[key] = compact_labels(np.where(is_used, values, -1), labels)
        lookup = np.append(values, np.array(-1 if labels else np.nan, values.dtype))
        store_column(dataset, key, partial(_look_up_values, lookup, match_key))


def _look_up_values(lookup: Array, match_key: ColumnKey, block: Block) -> Array:
    return lookup.take(block[match_key])
