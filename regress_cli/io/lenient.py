"""Reading for `describe`, which reports an invalid column instead of failing."""

import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.data.column_store import Column, Storage
from regress_cli.data.dataset import MISSING_CODE, Dataset, Labels, RowLocator
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import DataError
from regress_cli.headers import Headers, make_names_unique
from regress_cli.io.chunk import Reader
from regress_cli.io.columns import ColumnBuilder
from regress_cli.io.labels import CategoryEncoding, LabelColumn
from regress_cli.io.load import STACKING_REMEDY, ColumnRequirements, open_readers, read_inputs
from regress_cli.io.notation import PADDING
from regress_cli.io.number_column import ParsedNumbers
from regress_cli.io.numbers import is_missing_number
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source
from regress_cli.io.typed import ColumnMetadata, is_scalar


def load_leniently[Requirements: ColumnRequirements](
    sources: Sequence[Source],
    options: InputOptions,
    storage: Storage,
    bind: Callable[[Headers], Requirements],
    approve: Callable[[Requirements, Reader], Requirements],
) -> tuple[Dataset, Requirements]:
    """Like `load_dataset`, but infers the headers, and only `as_labels` keys must be valid."""

    def open_inputs() -> Iterator[tuple[Source, Reader, Headers]]:
        for source, reader, _ in open_readers(sources, options):
            reader.headers = _rename_repeated_headers(reader.headers)
            yield source, reader, reader.headers

    def approve_headers(headers: Headers, reader: Reader) -> Requirements:
        return approve(bind(headers), reader)

    return read_inputs(
        open_inputs(), options, storage, approve_headers, _create_builder, STACKING_REMEDY
    )


def _create_builder(key: ColumnKey, options: InputOptions, storage: Storage) -> ColumnBuilder:
    return (ColumnBuilder if key.as_labels else LenientColumnBuilder)(key, options, storage)


def _rename_repeated_headers(headers: Headers) -> Headers:
    """The second `x` becomes `x_2`; `original_names` keeps the file's spelling."""
    if len(set(headers.names)) == len(headers.names):
        return headers
    renamed = Headers(make_names_unique(headers.names), headers.labels)
    renamed.original_names = headers.original_names
    return renamed


class LenientColumnBuilder(ColumnBuilder):
    """After a DataError, the column is its cells' text, with the message as `category_error`."""

    def __init__(self, key: ColumnKey, options: InputOptions, storage: Storage) -> None:
        super().__init__(key, options, storage)
        self._failure: str | None = None
        # A pipe cannot be read again, so each chunk is kept: as floats, or as Arrow IPC bytes.
        self._raw_chunks: list[Column] = []

    def get_float_mark(self, is_european: bool) -> str:
        return "" if self._failure else super().get_float_mark(is_european)

    def convert(
        self, cells: pl.Series, metadata: ColumnMetadata, is_european: bool
    ) -> ParsedNumbers | Array | None:
        is_skipped = self._failure or not is_scalar(cells)
        return None if is_skipped else super().convert(cells, metadata, is_european)

    def append(
        self,
        cells: pl.Series,
        converted: ParsedNumbers | Array | None,
        metadata: ColumnMetadata,
        is_european: bool,
        locate_row: RowLocator,
    ) -> None:
        self._raw_chunks.append(Column(self._storage, [_serialize_cells(cells)]))
        if self._failure:
            return
        try:
            if not is_scalar(cells):
                super().convert(cells, metadata, is_european)  # raises the error for its dtype
            super().append(cells, converted, metadata, is_european, locate_row)
        except DataError as error:
            self._failure = str(error)

    def finish(self, locate_row: RowLocator) -> tuple[Column, Labels | None]:
        try:
            if not self._failure:
                return super().finish(locate_row)
        except DataError as error:
            self._failure = str(error)
        labels = LabelColumn(self._storage)
        for cells in self._iter_raw_chunks():
            labels.append(labels.convert(cells))
        raw_text = labels.count_values()["text"]
        text = raw_text.str.strip_chars(PADDING)
        text = text.set(is_missing_number(text, self._options), None)
        codes = (text.rank("dense").cast(pl.Int32) - 1).fill_null(MISSING_CODE).to_numpy()
        distinct = Labels(text.drop_nulls().unique().sort(), category_error=self._failure)
        return labels.recode(CategoryEncoding(distinct, raw_text, codes)), distinct

    def format_notes(self) -> list[str]:
        return [] if self._failure else super().format_notes()

    def _iter_raw_chunks(self) -> Iterator[pl.Series]:
        for values in map(Column.read_all, self._raw_chunks):
            is_float = values.dtype.kind == "f"
            yield pl.Series(values) if is_float else pl.read_ipc(values.tobytes()).to_series()


def _serialize_cells(cells: pl.Series) -> Array:
    if cells.dtype == pl.Float64:
        return cells.to_numpy()
    if not is_scalar(cells):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        cells = pl.Series(texts, dtype=pl.String)
    buffer = io.BytesIO()
    cells.to_frame().write_ipc(buffer)
    return np.frombuffer(buffer.getvalue(), np.uint8)
