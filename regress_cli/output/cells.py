"""Column-wise formatting and escaping of table cells."""

import io
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Literal

import numpy as np
import polars as pl

from regress_cli.output.characters import SURROGATE_ESCAPES, UNPRINTABLE_CODE_POINTS
from regress_cli.results.table_stream import TableStream

_CONTROL_ESCAPES = {chr(code): ascii(chr(code))[1:-1] for code in UNPRINTABLE_CODE_POINTS}
_SIGNIFICANT_DIGITS = 6


class Escaper:
    """Applies `replacements`, and escapes control characters, in a string or a column."""

    def __init__(self, replacements: Mapping[str, str]) -> None:
        table = str.maketrans(dict(replacements))
        self._replacements = {key: text.translate(table) for key, text in _CONTROL_ESCAPES.items()}
        self._replacements |= replacements
        self._table = {code: text.translate(table) for code, text in SURROGATE_ESCAPES.items()}
        self._table |= str.maketrans(self._replacements)
        self._pattern = "[" + "".join(f"\\x{{{ord(key):x}}}" for key in self._replacements) + "]"

    def __call__(self, text: str) -> str:
        return text.translate(self._table)

    def escape_column(self, cells: pl.Series) -> pl.Series:
        has_match = cells.str.join("").str.contains(self._pattern).item()
        return cells.str.replace_many(self._replacements) if has_match else cells


escape_control_characters = Escaper({})


def _format_significant(values: pl.Series, digits: int) -> pl.Series:
    """Rounds to `digits` significant digits, but keeps every integer digit up to 1e15."""
    text = values.round_sig_figs(digits).cast(pl.String)
    magnitudes = np.abs(values.to_numpy())
    if len(rows := np.flatnonzero((magnitudes >= 10.0 ** (digits - 1)) & (magnitudes <= 1e15))):
        text = text.scatter(rows, values.gather(rows).round().cast(pl.Int64).cast(pl.String))
    # polars scales by a power of ten, which is inexact at these magnitudes and gives trailing 9s.
    is_extreme = (magnitudes > 1e15) | ((magnitudes > 0) & (magnitudes <= 10.0 ** (digits - 21)))
    if len(rows := np.flatnonzero(is_extreme)):
        text = text.scatter(rows, [f"{value:.{digits}g}" for value in values.gather(rows)])
    return text


def format_cells(frame: pl.DataFrame, escape: Escaper, digits: int | None) -> pl.DataFrame:
    """Converts every cell to text: floats to `digits` significant digits, and null to ""."""
    digits = _SIGNIFICANT_DIGITS if digits is None else max(digits, 1)

    def format_column(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_float():
            return _format_significant(cells, digits)
        text = cells.cast(pl.String)
        return text if cells.dtype.is_numeric() else escape.escape_column(text)

    columns = map(format_column, frame)
    return pl.DataFrame([cells.fill_null("") if cells.has_nulls() else cells for cells in columns])


def peek_numeric_columns(stream: TableStream) -> tuple[list[bool], Iterator[pl.DataFrame]]:
    """Returns whether each column is numeric, and an iterator over all non-empty parts.

    An input column is numeric if most of the non-null cells in its first 1,000 rows are numbers.
    """
    parts = (part for part in stream.parts if part.height)
    first = next(parts)

    def is_numeric(index: int, cells: pl.Series) -> bool:
        if index >= stream.input_column_count:
            return cells.dtype.is_numeric()
        sample = cells.head(1000).drop_nulls()
        return 2 * sample.cast(pl.Float64, strict=False).null_count() < len(sample)

    return [is_numeric(index, cells) for index, cells in enumerate(first)], chain([first], parts)


def encode_csv(
    frame: pl.DataFrame, quote_style: Literal["necessary", "never"], separator: str = ","
) -> memoryview:
    """Encodes the rows in memory, so that a failed write to the output raises a plain OSError."""
    buffer = io.BytesIO()
    frame.write_csv(buffer, include_header=False, separator=separator, quote_style=quote_style)
    return buffer.getbuffer()
