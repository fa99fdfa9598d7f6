"""Reading Parquet files in batches of rows."""

from collections.abc import Iterator

import polars as pl

from regress_cli.io import parquet_types
from regress_cli.io.columnar import CHUNK_ROWS, Batch
from regress_cli.io.polars_reader import PolarsReader
from regress_cli.io.sources import Source, Stream
from regress_cli.io.typed import ColumnMetadata


class ParquetReader(PolarsReader):
    _failure_description = "is a damaged or truncated Parquet file"

    def __init__(self, source: Source, stream: Stream) -> None:
        self._file = source.open_seekable(stream)
        self._source_name = source.name
        with self._translate_errors():
            super().__init__(source.name, pl.scan_parquet(self._file))
            self._pandas_categoricals = parquet_types.read_pandas_categoricals(self._file)
        self._is_query = False

    def _get_metadata(self, index: int) -> ColumnMetadata:
        name, metadata = self._names[index], super()._get_metadata(index)
        if self._dtypes[index] == pl.Categorical:
            return ColumnMetadata(categories=parquet_types.read_dictionary(self._file, name))
        if name in self._pandas_categoricals and metadata.categories is None:
            return ColumnMetadata(categories=(), frequency=metadata.frequency)
        return metadata

    def _read_batches(self, indexes: list[int]) -> Iterator[Batch]:
        row_count = 0
        for frame in self._select_columns(indexes).collect_batches(chunk_size=CHUNK_ROWS):
            row_count += frame.height
            yield dict(zip(indexes, frame, strict=True))
        # After a panic in a background thread, the batches end without an exception.
        expected_row_count = self._scan.select(pl.len()).collect().item()
        if row_count != expected_row_count:
            raise ValueError(f"{row_count:,} of {expected_row_count:,} rows could be read")
