"""The reader logic shared by Stata, SPSS and SAS files, whose metadata pyreadstat reads.

Columns keep their stored numbers; value labels and date formats are metadata.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from regress_cli.errors import DataError, RegressError
from regress_cli.headers import Headers, normalize_name
from regress_cli.io.columnar import CHUNK_ROWS, Batch, ColumnarReader
from regress_cli.io.sources import Source, Stream
from regress_cli.io.subtotals import EDGE_ROWS, has_total_label
from regress_cli.io.typed import PREVIEW_ROWS, ColumnMetadata, decode_dates

# pyreadstat scans a compressed file from its start on every call, so calls are few and large.
_CELLS_PER_READ = 2**21


class ReadstatReader(ColumnarReader):
    _format_name: str

    def __init__(self, source: Source, stream: Stream, encoding: str | None = None) -> None:
        super().__init__(source.name)
        self._encoding, self._magic = encoding, stream.peek(1)
        self._source = source  # which closes the file when it is garbage collected
        self._file = source.open_seekable(stream)
        with self._translate_errors():
            self._verify_ending()
            _, header = self._read_file(metadataonly=True)
        self._names: list[str] = header.column_names
        self._row_count: int | None = header.number_rows  # not stored by every format
        self._is_text = [header.readstat_variable_types[name] == "string" for name in self._names]
        self._metadata = [
            ColumnMetadata() if is_text else self._parse_metadata(header, name)
            for name, is_text in zip(self._names, self._is_text, strict=True)
        ]
        labels = {name: label for name, label in header.column_names_to_labels.items() if label}
        self.headers = Headers(self._names, labels)

    @abstractmethod
    def _call_pyreadstat(self, file: Any, **options: Any) -> tuple[Any, Any]:
        """Call the format's `read_*` function, and return its columns and metadata."""

    @abstractmethod
    def _get_frequency(self, display_format: str) -> str | None:
        """The `ColumnMetadata.frequency` of a display format, or None if it is not for dates."""

    def _convert_dates(self, values: pl.Series, frequency: str) -> pl.Series:
        """Convert stored dates to Stata's units, which `format_periods` takes."""
        return values

    def _verify_ending(self) -> None:
        """Raise EOFError for a truncation that pyreadstat does not detect."""

    def _read_file(self, **options: Any) -> tuple[Any, Any]:
        self._file.seek(0)
        return self._call_pyreadstat(
            self._file,
            output_format="dict",
            encoding=self._encoding,
            disable_datetime_conversion=True,
            **options,
        )

    def _parse_metadata(self, header: Any, name: str) -> ColumnMetadata:
        if frequency := self._get_frequency(header.original_variable_types[name] or ""):
            return ColumnMetadata(frequency=frequency)
        labels = header.variable_value_labels.get(name, {})
        # The codes that are strings are the missing values .a to .z.
        return ColumnMetadata(
            {
                float(code): normalize_name(text)
                for code, text in labels.items()
                if normalize_name(text) and type(code) is not str and float(code).is_integer()
            }
        )

    def _read_rows(self, indexes: list[int], offset: int, limit: int) -> Batch:
        names = [self._names[index] for index in indexes]
        columns, _ = self._read_file(usecols=names, row_offset=offset, row_limit=limit)
        return {i: self._convert_column(i, columns[self._names[i]]) for i in indexes}

    def _convert_column(self, index: int, cells: list[Any]) -> pl.Series:
        if self._is_text[index]:
            return pl.Series(
                [cell if type(cell) is str else None for cell in cells], dtype=pl.String
            )
        values = pl.Series(cells, dtype=pl.Float64, strict=False).fill_nan(None)
        frequency = self._metadata[index].frequency
        return self._convert_dates(values, frequency) if frequency else values

    def _read_batches(self, indexes: list[int]) -> Iterator[Batch]:
        limit, offset = max(_CELLS_PER_READ // len(indexes), 1), 0
        while offset != self._row_count:
            rows = self._read_rows(indexes, offset, limit)
            row_count = len(rows[indexes[0]])
            for start in range(0, row_count, CHUNK_ROWS):
                yield {index: cells.slice(start, CHUNK_ROWS) for index, cells in rows.items()}
            offset += row_count
            if row_count < limit:
                break
        self._verify_row_count(offset)

    def _verify_row_count(self, row_count: int) -> None:
        if self._row_count is not None and row_count < self._row_count:
            raise EOFError(f"{row_count:,} of {self._row_count:,} rows")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except RegressError, MemoryError:
            raise
        except Exception as error:  # pandas raises arbitrary exception types for a damaged file
            is_encoding_error = isinstance(error, UnicodeError) or "encoding" in str(error)
            if is_encoding_error and self._format_name != "Stata":
                raise DataError(
                    f"{self._source_name} holds text that cannot be decoded; "
                    "name the file's encoding, as in --encoding cp1252"
                ) from None
            raise DataError(
                f"{self._source_name} is a damaged or truncated {self._format_name} file ({error})"
            ) from None

    def _get_metadata(self, index: int) -> ColumnMetadata:
        return self._metadata[index]

    def _read_preview_columns(self) -> Iterable[pl.Series]:
        batch = self._read_rows(list(range(len(self._names))), 0, PREVIEW_ROWS)
        return (decode_dates(cells, self._metadata[index]) for index, cells in batch.items())

    def _find_label_columns(self) -> list[int]:
        indexes = {
            index
            for index, metadata in enumerate(self._metadata)
            if metadata.value_labels and has_total_label(pl.Series(metadata.value_labels.values()))
        }
        text_indexes = [index for index, is_text in enumerate(self._is_text) if is_text]
        if self._row_count is None:  # the last rows cannot be located
            return sorted({*indexes, *text_indexes})
        for offset in {0, max(self._row_count - EDGE_ROWS, 0)} if text_indexes else ():
            edge = self._read_rows(text_indexes, offset, EDGE_ROWS)
            indexes |= {index for index, cells in edge.items() if has_total_label(cells)}
        return sorted(indexes)
