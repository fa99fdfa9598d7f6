"""Loading stacked inputs into a Dataset."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Protocol, overload

from msgspec.structs import replace

from regress_cli import progress
from regress_cli.arrays import Array
from regress_cli.data.column_store import Storage
from regress_cli.data.dataset import Dataset
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import DataError, RegressError, UnknownColumnError, UsageError, quote_text
from regress_cli.headers import Headers, RepeatedColumnError
from regress_cli.io.chunk import Chunk, Reader
from regress_cli.io.columns import ColumnBuilder
from regress_cli.io.formats import open_reader
from regress_cli.io.number_column import ParsedNumbers
from regress_cli.io.numbers import InvalidValueError
from regress_cli.io.options import InputOptions
from regress_cli.io.row_tracker import RowTracker
from regress_cli.io.segments import Segments, summarize_column
from regress_cli.io.sources import Source
from regress_cli.io.totals import InputRows
from regress_cli.io.typed import NO_METADATA

_MAX_SEARCHED_SOURCES = 10  # for a column that the first source lacks
_ORDER_REMEDY = "if the rows are in order without it, add --file-order"
STACKING_REMEDY = (
    "files given together are stacked, so each needs every column; "
    "to add the columns of another file, use --join FILE"
)


class ColumnRequirements(Protocol):
    @property
    def keys(self) -> Collection[ColumnKey]: ...


@overload
def open_readers(
    sources: Iterable[Source], options: InputOptions, bind: None = None
) -> Iterator[tuple[Source, Reader, None]]: ...
@overload
def open_readers[Requirements: ColumnRequirements](
    sources: Iterable[Source], options: InputOptions, bind: Callable[[Headers], Requirements]
) -> Iterator[tuple[Source, Reader, Requirements]]: ...
def open_readers[Requirements: ColumnRequirements](
    sources: Iterable[Source],
    options: InputOptions,
    bind: Callable[[Headers], Requirements] | None = None,
) -> Iterator[tuple[Source, Reader, Requirements | None]]:
    """Open each source. `bind` resolves names in the first; the others must have those columns.

    If `bind` is None, the readers detect their headers without any column names.
    """
    if bind is None:
        yield from ((source, open_reader(source, options, None), None) for source in sources)
        return
    requirements: Requirements | None = None
    bind_cache: dict[tuple[str, ...], Requirements] = {}

    def check_headers(headers: Headers) -> Requirements:
        if requirements is not None:
            for key in requirements.keys:
                headers.resolve_name(key.name)
            return requirements
        names = tuple(filter(None, headers.names))
        if names not in bind_cache:
            bind_cache[names] = bind(headers)
        return bind_cache[names]

    remaining_sources = iter(sources)
    for source in remaining_sources:
        try:
            reader = open_reader(source, options, check_headers)
            requirements = check_headers(reader.headers)
        except RepeatedColumnError as error:
            raise DataError(f"{source.name}: {error}") from None
        except UnknownColumnError as error:
            if requirements is not None:
                raise DataError(f"{source.name}: {error} ({STACKING_REMEDY})") from None
            for other in islice(remaining_sources, _MAX_SEARCHED_SOURCES):
                if _has_column(other, options, error.name):
                    raise UsageError(
                        f"{source.name}: no column {quote_text(error.name)}, which is in "
                        f"{other.name}; {STACKING_REMEDY}"
                    ) from None
            raise
        yield source, reader, requirements


def _has_column(source: Source, options: InputOptions, name: str) -> bool:
    try:
        reader = open_reader(source, options, lambda headers: headers.resolve_name(name))
        return reader.headers.match_name(name) is not None
    except RegressError, OSError:
        return False
    finally:
        source.close()


def _reject_second_header(error: InvalidValueError, headers: Headers) -> None:
    """The usual remedy, --na, would put the values below such a header in the wrong columns."""
    name, location, text = error.args
    if text in headers.names:
        raise DataError(
            f"{location}: the column {quote_text(name)} holds the column name {quote_text(text)}, "
            "so a second header starts here; save each table as a file and give them all, "
            "which stacks them by name"
        ) from None


class DatasetBuilder:
    def __init__(
        self,
        keys: Iterable[ColumnKey],
        options: InputOptions,
        storage: Storage,
        create_builder: Callable[[ColumnKey, InputOptions, Storage], ColumnBuilder] = ColumnBuilder,
    ) -> None:
        for token in sorted(set(options.na) & set(options.zero)):
            raise UsageError(f"{quote_text(token)} is given to both --na and --zero; choose one")
        self.builders = [create_builder(key, options, storage) for key in keys]
        self.tracker, self._options, self._storage = RowTracker(), options, storage

    def read(self, reader: Reader, on_chunk: Callable[[Chunk], None]) -> None:
        indexes = [reader.headers.find_index(builder.key.name) for builder in self.builders]
        builders_by_index: dict[int, list[ColumnBuilder]] = {}
        for index, builder in zip(indexes, self.builders, strict=True):
            builders_by_index.setdefault(index, []).append(builder)

        def get_float_mark(index: int) -> str:
            return min(
                builder.get_float_mark(reader.is_european) for builder in builders_by_index[index]
            )

        def convert_chunk(chunk: Chunk) -> list[ParsedNumbers | Array | None]:
            return [
                builder.convert(
                    chunk.columns[index],
                    chunk.metadata.get(index, NO_METADATA),
                    reader.is_european,
                )
                for index, builder in zip(indexes, self.builders, strict=True)
            ]

        self.tracker.begin_input()
        selection = {index: partial(get_float_mark, index) for index in builders_by_index}
        for chunk, converted in reader.read_chunks(selection, convert_chunk):
            locate_row = partial(self._locate_row, self.tracker.locations.row_count)
            self.tracker.add_chunk(reader.location_prefix, chunk)
            on_chunk(chunk)
            if not chunk.row_count:
                continue
            for index, builder, values in zip(indexes, self.builders, converted, strict=True):
                metadata = chunk.metadata.get(index, NO_METADATA)
                try:
                    builder.append(
                        chunk.columns[index], values, metadata, reader.is_european, locate_row
                    )
                except InvalidValueError as error:
                    _reject_second_header(error, reader.headers)
                    raise

    def _locate_row(self, first_row: int, row: int) -> str:
        return self.tracker.locations.locate_row(first_row + row)

    def finish(self) -> Dataset:
        dataset = Dataset({}, {}, self.tracker.locations, self._storage)
        for builder in self.builders:
            dataset.columns[builder.key], labels = builder.finish(self.tracker.locations.locate_row)
            dataset.notes += builder.format_notes()
            if labels is not None:
                dataset.labels[builder.key] = labels
        numeric_columns = [
            column for key, column in dataset.columns.items() if key not in dataset.labels
        ]

        def summarize_input(input_rows: InputRows) -> Iterator[Segments]:
            rows = input_rows.get_candidate_rows()
            return (summarize_column(c.iter_chunks(input_rows.rows), rows) for c in numeric_columns)

        self.tracker.finish_dataset(dataset, self._options, summarize_input)
        return dataset


def load_dataset[Requirements: ColumnRequirements](
    sources: Iterable[Source],
    options: InputOptions,
    storage: Storage,
    bind: Callable[[Headers], Requirements],
    approve: Callable[[Requirements, Reader], Requirements] = lambda requirements, reader: (
        requirements
    ),
) -> tuple[Dataset, Requirements]:
    """Read `sources` in order, and return the dataset with the approved requirements.

    `bind` resolves the model's names against a candidate header, and returns the required columns.
    `approve` may reject or extend them after the first header is found, before any row is read.
    """
    inputs = open_readers(sources, options, bind)
    return read_inputs(inputs, options, storage, approve, ColumnBuilder, _ORDER_REMEDY)


def read_inputs[Binding, Requirements: ColumnRequirements](
    inputs: Iterable[tuple[Source, Reader, Binding]],
    options: InputOptions,
    storage: Storage,
    approve: Callable[[Binding, Reader], Requirements],
    create_builder: Callable[[ColumnKey, InputOptions, Storage], ColumnBuilder],
    remedy: str,
) -> tuple[Dataset, Requirements]:
    """Stack the opened `inputs`. `remedy` is for a later one that lacks a column of the first."""
    builder, names, bounds = None, [], []
    for source, reader, binding in inputs:
        if builder is None:
            approved_requirements = approve(binding, reader)
            keys = dict.fromkeys(key._replace(lag=0) for key in approved_requirements.keys)
            builder = DatasetBuilder(keys, options, storage, create_builder)
        _validate_columns(source, reader.headers, keys, remedy)
        stage = progress.start_stage(f"Reading {source.name}", source.size)
        builder.read(reader, partial(_update_progress, stage, source))
        source.close()
        names.append(source.name)
        bounds.append(builder.tracker.locations.row_count)
    if builder is None:
        raise UsageError("no input data was given")
    builder.tracker.validate_row_count(names)
    return replace(builder.finish(), input_bounds=bounds), approved_requirements


def _validate_columns(
    source: Source, headers: Headers, keys: Iterable[ColumnKey], remedy: str
) -> None:
    """`open_readers` has checked the keys of `bind`, but not those that `approve` added."""
    try:
        for key in keys:
            headers.resolve_name(key.name)
    except UnknownColumnError as error:
        raise DataError(
            f"{source.name}: no column {quote_text(error.name)}, which the first file has; {remedy}"
        ) from None
    except RepeatedColumnError as error:
        raise DataError(f"{source.name}: {error}") from None


def _update_progress(stage: progress.Stage, source: Source, chunk: Chunk) -> None:
    stage.done = source.bytes_read
