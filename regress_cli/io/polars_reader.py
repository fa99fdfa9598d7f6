"""Reading a polars DataFrame or LazyFrame, which includes the scan of a Parquet file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import polars as pl

from regress_cli.errors import DataError
from regress_cli.headers import Headers
from regress_cli.io.columnar import CHUNK_ROWS, TEXT_DTYPES, Batch, ColumnarReader
from regress_cli.io.parquet_types import get_frequency
from regress_cli.io.subtotals import EDGE_ROWS, TOTAL_LABEL_PATTERN
from regress_cli.io.typed import PREVIEW_ROWS, ColumnMetadata


class PolarsReader(ColumnarReader):
    _failure_description = "cannot be evaluated"

    def __init__(self, source_name: str, frame: pl.DataFrame | pl.LazyFrame) -> None:
        super().__init__(source_name)
        self._is_query = isinstance(frame, pl.LazyFrame)
        with self._translate_errors():
            schema = frame.collect_schema()
        self._names, self._dtypes = schema.names(), schema.dtypes()
        # polars would interpret a name such as ^x.*$ as a regex.
        self._scan = frame.lazy().rename({name: str(i) for i, name in enumerate(self._names)})
        self.headers = Headers(["" if n.startswith("__index_level_") else n for n in self._names])

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as e:
            reason = str(e).partition("\n")[0]
            raise DataError(f"{self._source_name} {self._failure_description} ({reason})") from None

    def _select_columns(self, indexes: Iterable[int]) -> pl.LazyFrame:
        return self._scan.select(map(str, indexes))

    def _get_metadata(self, index: int) -> ColumnMetadata:
        dtype = self._dtypes[index]
        if isinstance(dtype, pl.Enum):
            return ColumnMetadata(categories=tuple(dtype.categories))
        categories = () if dtype == pl.Categorical else None
        return ColumnMetadata(categories=categories, frequency=get_frequency(dtype))

    def _find_label_columns(self) -> list[int]:
        indexes = [index for index, dtype in enumerate(self._dtypes) if dtype in TEXT_DTYPES]
        # The head and tail of a query would each run it again, perhaps in another row order.
        if self._is_query or not indexes:
            return indexes
        text = self._select_columns(indexes)
        edges = pl.concat([text.head(EDGE_ROWS).collect(), text.tail(EDGE_ROWS).collect()])
        matches = edges.select(pl.all().cast(pl.String).str.contains(TOTAL_LABEL_PATTERN).any())
        return [int(column.name) for column in matches if column.item()]

    def _read_preview_columns(self) -> Iterable[pl.Series]:
        return self._scan.head(PREVIEW_ROWS).collect()

    def _read_batches(self, indexes: list[int]) -> Iterator[Batch]:
        for frame in self._select_columns(indexes).collect().iter_slices(CHUNK_ROWS):
            yield dict(zip(indexes, frame, strict=True))
