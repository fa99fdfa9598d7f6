"""Parquet output, written one row group at a time."""

from itertools import chain
from typing import IO

import pyarrow.parquet as pq

from regress_cli.headers import Headers, make_names_unique
from regress_cli.output.characters import SURROGATE_ESCAPES
from regress_cli.output.column_types import iter_typed_parts
from regress_cli.results.table_stream import TableStream


def write_table(out: IO[bytes], stream: TableStream) -> None:
    """Empty and repeated headers get distinct names, which Parquet readers require."""
    names = make_names_unique(n.translate(SURROGATE_ESCAPES) for n in Headers(stream.headers).names)
    tables = (part.to_arrow().rename_columns(names) for part in iter_typed_parts(stream))
    first = next(tables)
    # Dictionary encoding of floats costs time, and rarely saves space.
    encoded_names = [field.name for field in first.schema if field.type != "double"]
    with pq.ParquetWriter(
        out, first.schema, compression="zstd", use_dictionary=encoded_names
    ) as writer:
        for table in chain([first], tables):
            if len(table):
                writer.write_table(table)
