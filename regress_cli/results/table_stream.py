"""A long table, produced in parts."""

from collections.abc import Callable, Iterable

import polars as pl
from msgspec import Struct


class TableStream(Struct, frozen=True):
    """A table that may be too long to hold: `parts` are made as they are written.

    The first `input_column_count` columns are the input's text, whose headers may repeat.
    `read_verbatim_parts` is an alternative to `parts`, in which the input's CSV lines may be left
    unsplit unless they match the given pattern.
    """

    headers: list[str]
    parts: Iterable[pl.DataFrame]
    input_column_count: int = 0
    read_verbatim_parts: Callable[[str], Iterable[pl.DataFrame]] | None = None
