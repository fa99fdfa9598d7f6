"""Keeping CSV lines whole, where splitting them and writing them as CSV would change nothing."""

import polars as pl

from regress_cli.io.chunk import ColumnSelection
from regress_cli.io.csv.block_parser import BlockParser
from regress_cli.io.csv.structure import scan_records

VERBATIM_INDEX = -1  # of the whole lines, in a chunk's columns
VERBATIM_COLUMN = "lines"  # their name in a frame


class VerbatimParser(BlockParser):
    """`parser`, with all its checks, except that a plain block gives one column of lines.

    A plain block has commas, full rows, no quotes, and no match of the regex `split_pattern`.
    """

    def __init__(self, parser: BlockParser, split_pattern: str) -> None:
        vars(self).update(vars(parser))
        self._split_pattern = split_pattern

    def _parse_columns(
        self, text: bytes, selection: ColumnSelection, row_count: int
    ) -> dict[int, pl.Series]:
        lines = self._read_plain_lines(text.replace(b"\r\n", b"\n") if b"\r" in text else text)
        if lines is None or len(lines) != row_count:
            return super()._parse_columns(text, selection, row_count)
        return {VERBATIM_INDEX: lines}

    def _read_plain_lines(self, text: bytes) -> pl.Series | None:
        """The lines after the header that starts `text`, or None if the block is not plain."""
        # Only echoed rows are known to be valid UTF-8.
        if not self._is_echoed or self._dialect.delimiter != "," or b'"' in text or b"\r" in text:
            return None
        if (scan_records(text, ",").field_counts != self._dialect.width).any():
            return None
        lines = pl.read_lines(text).to_series()[1:]
        return None if lines.str.contains(self._split_pattern).any() else lines
