"""How input files are read."""

from typing import Literal

from msgspec import Struct


class InputOptions(Struct, frozen=True):
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    na: tuple[str, ...] = ()
    zero: tuple[str, ...] = ()
    encoding: str | None = None
    date_format: str | None = None
    skip: int = 0
    no_header: bool = False
    member: str | None = None
    table: int | None = None
    sheet: str | None = None
    pad_rows: bool = False
    keep_totals: bool = False
    similar_labels: Literal["merge", "keep"] | None = None
