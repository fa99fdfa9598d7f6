"""Reading the input again, every column as text, to write it out beside per-row results."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl
from msgspec import Struct

from regress_cli.headers import Headers, make_names_unique
from regress_cli.io.chunk import Chunk
from regress_cli.io.csv.reader import DelimitedReader
from regress_cli.io.jsonl import JsonLinesReader
from regress_cli.io.load import ColumnRequirements, open_readers
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source
from regress_cli.io.typed import NO_METADATA, encode_json_cells, format_cells
from regress_cli.io.verbatim import VERBATIM_COLUMN, VERBATIM_INDEX, VerbatimParser


class TextRows(Struct, frozen=True):
    """Frames of text, with columns named by index.

    With a pattern, `read_frames` may give CSV lines that do not match it as one VERBATIM_COLUMN.
    """

    read_frames: Callable[[str | None], Iterator[pl.DataFrame]]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.read_frames(None)


def read_text_rows(
    sources: Sequence[Source], options: InputOptions, bind: Callable[[Headers], ColumnRequirements]
) -> tuple[list[str], TextRows]:
    """Return the union of the inputs' headers, and their rows as text."""
    headers: dict[str, str] = {}
    identities, json_keys = [], {}
    # Each source is closed and opened again, since there may be more than file descriptors.
    for source, reader, _ in open_readers(sources, options, bind):
        if isinstance(reader, JsonLinesReader):
            json_keys[source] = reader.read_all_keys()
        names = reader.headers.names
        known_headers = Headers(list(headers))
        identities.append(
            make_names_unique(known_headers.match_name(name) or name for name in names)
        )
        for identity, name in zip(identities[-1], reader.headers.original_names, strict=True):
            headers.setdefault(identity, name)
        source.close()

    def read_frames(split_pattern: str | None) -> Iterator[pl.DataFrame]:
        readers = open_readers(sources, options, bind)
        for (source, reader, _), source_identities in zip(readers, identities, strict=True):
            if isinstance(reader, JsonLinesReader):
                reader.set_keys(json_keys[source])
            has_all_columns = list(source_identities) == list(headers)
            if split_pattern and has_all_columns and isinstance(reader, DelimitedReader):
                reader.parser = VerbatimParser(reader.parser, split_pattern)
            indexes = {identity: index for index, identity in enumerate(source_identities)}
            selection = dict.fromkeys(range(len(source_identities)), lambda: "")
            for chunk, columns in reader.read_chunks(selection, _format_chunk):
                if VERBATIM_INDEX in columns:
                    yield columns[VERBATIM_INDEX].to_frame(VERBATIM_COLUMN)
                    continue
                null_column = pl.repeat(None, chunk.row_count, dtype=pl.String, eager=True)
                ordered = (columns[indexes[h]] if h in indexes else null_column for h in headers)
                yield pl.DataFrame({str(index): column for index, column in enumerate(ordered)})
            source.close()

    return list(headers.values()), TextRows(read_frames)


def _format_chunk(chunk: Chunk) -> dict[int, pl.Series]:
    def format_column(index: int, cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.String and index not in chunk.metadata:
            return cells
        if cells.dtype.is_nested():
            return encode_json_cells(cells)
        if cells.dtype == pl.Object:
            return pl.Series([None if c is None else str(c) for c in cells], dtype=pl.String)
        if cells.dtype == pl.Binary:
            return cells.bin.encode("hex")
        if cells.dtype == pl.Duration:
            return cells.dt.to_string()
        return format_cells(cells, chunk.metadata.get(index, NO_METADATA))

    return {index: format_column(index, cells) for index, cells in chunk.columns.items()}
