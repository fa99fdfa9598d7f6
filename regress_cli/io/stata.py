"""Stata files. pyreadstat reads the metadata, which pandas keeps private; pandas reads the rows,
many times faster.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, cast

import pandas as pd
import polars as pl
import pyreadstat

from regress_cli.io.columnar import CHUNK_ROWS, Batch
from regress_cli.io.readstat import ReadstatReader
from regress_cli.io.typed import PREVIEW_ROWS, decode_dates

_LAST_TAG = b"</stata_dta>"
_DATE_FORMAT = re.compile(r"%-?(d|t[cCdwmqhy])")
_FREQUENCIES = {
    "tc": "clock",
    "tC": "leap_clock",
    "d": "day",
    "td": "day",
    "tw": "week",
    "tm": "month",
    "tq": "quarter",
    "th": "half",
    "ty": "year",
}


class _SilentStataReader(pd.io.stata.StataReader):
    """Decodes invalid UTF-8 as Latin-1, as pandas does, but without its UnicodeWarning."""

    _encoding: str

    def _decode(self, data: bytes) -> str:
        data = data.partition(b"\0")[0]
        try:
            return data.decode(self._encoding)
        except UnicodeDecodeError:
            return data.decode("latin-1")


class StataReader(ReadstatReader):
    _format_name = "Stata"

    def _call_pyreadstat(self, file: Any, **options: Any) -> tuple[Any, Any]:
        return pyreadstat.read_dta(file, **options)

    def _verify_ending(self) -> None:
        """The value labels come last, and would be lost without an error."""
        self._file.seek(max(self._file.seek(0, os.SEEK_END) - 100, 0))
        if self._magic == b"<" and _LAST_TAG not in self._file.read():
            raise EOFError("the closing tag is missing")

    def _get_frequency(self, display_format: str) -> str | None:
        match = _DATE_FORMAT.match(display_format)
        return _FREQUENCIES[match[1]] if match else None

    def _read_batches(self, indexes: list[int], batch_size: int = CHUNK_ROWS) -> Iterator[Batch]:
        self._file.seek(0)
        row_count = 0
        with _SilentStataReader(
            self._file, convert_dates=False, convert_categoricals=False, chunksize=batch_size
        ) as reader:
            names = list(reader.variable_labels())
            columns = [names[index] for index in indexes]
            for _ in range(0, self._row_count or 0, batch_size):
                frame = cast(Any, reader).read(batch_size, columns=columns)  # absent from the stubs
                row_count += len(frame)
                yield {index: _convert_series(frame[names[index]]) for index in indexes}
        self._verify_row_count(row_count)

    def _read_preview_columns(self) -> Iterable[pl.Series]:
        indexes = list(range(len(self._names)))
        empty_batch = dict.fromkeys(indexes, pl.Series(dtype=pl.String))
        batch = next(self._read_batches(indexes, PREVIEW_ROWS), empty_batch)
        return (decode_dates(cells, self._metadata[index]) for index, cells in batch.items())


def _convert_series(values: pd.Series[Any]) -> pl.Series:
    if values.dtype.kind in "iuf":
        return pl.Series(values.to_numpy(), nan_to_null=True)
    return pl.Series(values.tolist(), dtype=pl.String, strict=False)
