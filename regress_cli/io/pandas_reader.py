"""Reading a pandas DataFrame. Only the columns in use are converted to polars."""

import datetime
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from regress_cli.headers import Headers
from regress_cli.io.columnar import CHUNK_ROWS, TEXT_DTYPES, Batch, ColumnarReader
from regress_cli.io.numbers import get_decimal_marks
from regress_cli.io.options import InputOptions
from regress_cli.io.parquet_types import decode_extension, get_frequency
from regress_cli.io.subtotals import EDGE_ROWS, has_total_label
from regress_cli.io.typed import PREVIEW_ROWS, ColumnMetadata, convert_to_text, is_scalar

# The results of `infer_dtype` for which Arrow would reject or coerce some of the values.
_NON_ARROW_TYPES = ("mixed", "mixed-integer", "interval", "complex", "date", "datetime")


class PandasReader(ColumnarReader):
    """The named levels of the index come first, unless a column has the same name.

    An unnamed index of dates is a column without a header, as `to_csv` writes it.
    """

    def __init__(self, source_name: str, frame: pd.DataFrame, options: InputOptions) -> None:
        super().__init__(source_name)
        self._frame, self._decimal_mark = frame, get_decimal_marks(options)[0]
        names = [_format_name(name) for name in frame.columns]
        index_names = {
            level: _format_name(name)
            for level, name in enumerate(frame.index.names)
            if name is not None and _format_name(name) not in names
        }
        if has_unnamed_dates(frame):
            index_names = {0: ""}
        self._index_levels = list(index_names)
        self.headers = Headers([*index_names.values(), *names])
        self._converted_columns: dict[int, pl.Series] = {}

    def _translate_errors(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _get_column(self, index: int) -> pd.Series[Any]:
        if index < len(self._index_levels):
            return pd.Series(self._frame.index.get_level_values(self._index_levels[index]))
        return self._frame.iloc[:, index - len(self._index_levels)]

    def _convert_column(self, index: int) -> pl.Series:
        """Convert all rows at once, so that an object column has one dtype in every chunk."""
        if index not in self._converted_columns:
            self._converted_columns[index] = self._convert_series(self._get_column(index))
        return self._converted_columns[index]

    def _convert_series(self, values: pd.Series[Any]) -> pl.Series:
        dtype = values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            supported_dtype = np.float64 if dtype.itemsize > 8 else dtype.newbyteorder("=")
            return pl.Series(values.to_numpy().astype(supported_dtype, copy=False))
        if isinstance(dtype, pd.SparseDtype):
            return self._convert_series(pd.Series(np.asarray(values)))
        if isinstance(dtype, pd.CategoricalDtype):
            codes = pl.Series(values.cat.codes.to_numpy())
            categories = self._convert_series(pd.Series(dtype.categories))
            return categories.gather(codes.set(codes < 0, None))
        if pd.api.types.infer_dtype(values) not in _NON_ARROW_TYPES:
            # This fails for an integer above 64 bits, or a time zone that polars does not know.
            with suppress(ValueError, TypeError, OverflowError, pl.exceptions.PolarsError):
                return pl.from_pandas(values.rename(""))
        objects = values.to_numpy(dtype=object)
        cells = np.where(pd.isna(objects), np.array(None), objects).tolist()
        if any(isinstance(c, list | tuple | set | dict | np.ndarray | complex) for c in cells):
            return pl.Series(cells, dtype=pl.Object)
        return pl.Series([self._format_object(cell) for cell in cells], dtype=pl.String)

    def _format_object(self, value: object) -> str | None:
        """Format one value of a mixed column as `convert_to_text` formats a column of its type."""
        if isinstance(value, float | np.floating):
            return str(value).removesuffix(".0").replace(".", self._decimal_mark)
        if isinstance(value, datetime.datetime):
            return str(value).removesuffix(" 00:00:00")
        return None if value is None else str(value)

    def _get_metadata(self, index: int) -> ColumnMetadata:
        dtype, categories = self._get_column(index).dtype, None
        if isinstance(dtype, pd.CategoricalDtype):
            cells = decode_extension(self._convert_series(pd.Series(dtype.categories)))
            categories = tuple(convert_to_text(cells)) if is_scalar(cells) else ()
        frequency = get_frequency(self._convert_column(index).dtype)
        return ColumnMetadata(categories=categories, frequency=frequency)

    def _find_label_columns(self) -> list[int]:
        def has_edge_label(index: int) -> bool:
            values = self._get_column(index)
            if len(values) > 2 * EDGE_ROWS:
                values = values.iloc[np.r_[:EDGE_ROWS, -EDGE_ROWS:0]]
            cells = self._convert_series(values)
            return cells.dtype in TEXT_DTYPES and has_total_label(cells)

        levels = (self._get_column(index) for index in range(len(self._index_levels)))
        dtypes = [*(level.dtype for level in levels), *self._frame.dtypes]
        return [i for i, dtype in enumerate(dtypes) if dtype.kind in "OU" and has_edge_label(i)]

    def _read_preview_columns(self) -> Iterable[pl.Series]:
        columns = map(self._get_column, range(len(self.headers.names)))
        return (self._convert_series(values.iloc[:PREVIEW_ROWS]) for values in columns)

    def _read_batches(self, indexes: list[int]) -> Iterator[Batch]:
        for start in range(0, len(self._frame), CHUNK_ROWS):
            yield {index: self._convert_column(index).slice(start, CHUNK_ROWS) for index in indexes}


def has_unnamed_dates(frame: pd.DataFrame) -> bool:
    return frame.index.name is None and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)


def _format_name(name: Hashable) -> str:
    """Join the levels of a MultiIndex name with underscores: ("x", "mean") becomes x_mean."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
