"""The reader logic shared by inputs with typed columns: Parquet, Stata and data frames."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import polars as pl

from regress_cli.headers import Headers
from regress_cli.io.chunk import Chunk, ColumnSelection
from regress_cli.io.parquet_types import decode_extension
from regress_cli.io.subtotals import find_total_labels
from regress_cli.io.typed import ColumnMetadata, format_cells, preview_columns
from regress_cli.parallel import map_in_order

CHUNK_ROWS = 2**17
TEXT_DTYPES = (pl.String, pl.Categorical, pl.Enum)

type Batch = dict[int, pl.Series]  # consecutive rows, by column index


class ColumnarReader(ABC):
    """Implements `Reader` on top of a format's batches and column metadata."""

    is_european = False

    def __init__(self, source_name: str) -> None:
        self._source_name, self.location_prefix = source_name, f"{source_name}, row"
        self.headers = Headers([])

    @abstractmethod
    def _translate_errors(self) -> AbstractContextManager[None]:
        """Convert the exceptions of the underlying library to DataError."""

    @abstractmethod
    def _get_metadata(self, index: int) -> ColumnMetadata: ...

    @abstractmethod
    def _find_label_columns(self) -> list[int]:
        """Return the indexes of the columns that may contain a label such as "Total"."""

    @abstractmethod
    def _read_preview_columns(self) -> Iterable[pl.Series]:
        """Return the first PREVIEW_ROWS rows of every column."""

    @abstractmethod
    def _read_batches(self, indexes: list[int]) -> Iterator[Batch]:
        """Yield every row of the columns at `indexes`, about CHUNK_ROWS rows at a time."""

    def read_preview(self) -> list[list[str]]:
        with self._translate_errors():
            return preview_columns(map(decode_extension, self._read_preview_columns()))

    def read_chunks[Value](
        self, selection: ColumnSelection, convert: Callable[[Chunk], Value]
    ) -> Iterator[tuple[Chunk, Value]]:
        def parse_batch(batch: Batch) -> tuple[Chunk, Value]:
            row_count = len(batch[indexes[0]])
            columns = {index: decode_extension(batch[index]) for index in selection}
            chunk = Chunk(columns, row_count, metadata=metadata)
            labels = (format_cells(batch[index], metadata[index]) for index in label_indexes)
            chunk.total_labels = find_total_labels(labels, row_count)
            return chunk, convert(chunk)

        row_number = 1
        with self._translate_errors():
            label_indexes = self._find_label_columns()
            indexes = sorted({*selection, *label_indexes}) or [0]
            metadata = {index: self._get_metadata(index) for index in indexes}
            for chunk, value in map_in_order(parse_batch, self._read_batches(indexes)):
                chunk.first_line, row_number = row_number, row_number + chunk.row_count
                yield chunk, value
