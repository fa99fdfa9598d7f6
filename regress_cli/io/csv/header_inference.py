"""Inferring the delimiter and the header from the layout alone, with no names to search for."""

import re
from collections import Counter
from itertools import pairwise, takewhile

from regress_cli import limits
from regress_cli.headers import create_positional_name
from regress_cli.io.csv.fields import (
    DELIMITERS,
    NUMBER_PATTERN,
    RULE_PATTERN,
    is_blank,
    is_placeholder,
    is_value,
    split_cells,
)
from regress_cli.io.csv.header_search import (
    EmptyInputError,
    HeaderCandidate,
    create_no_header_error,
)
from regress_cli.io.csv.line_buffer import LineBuffer, Record
from regress_cli.io.options import InputOptions

_COMMENT_PREFIX = b"# "


class _Table:
    """The first records split by one delimiter. The body is those of the most frequent length."""

    def __init__(self, records: list[Record], delimiter: str) -> None:
        self.delimiter = delimiter
        self.records = [record for record in records if not is_blank(record.text, delimiter)]
        self.rows = [split_cells(record.text, delimiter) for record in self.records]
        counts = Counter(map(len, self.rows))
        # Weighted by length, since a short table may have more lines of titles than rows.
        self.width = max(counts, key=lambda n: (counts[n] * min(n, 3), counts[n] > 1, n), default=1)
        body = [row for row in self.rows if len(row) == self.width]
        columns = [[row[index] for row in body if row[index]] for index in range(self.width)]
        self.filled_columns = [i for i, cells in enumerate(columns) if 2 * len(cells) > len(body)]
        self.value_columns = [
            i for i, cells in enumerate(columns) if 2 * sum(map(is_value, cells)) >= len(cells) > 0
        ]

    def measure_coverage(self, row: list[str]) -> float:
        """The share of the columns that `row` names. The first column often has no name."""
        indexes = self.filled_columns[1:] or self.filled_columns or [0]
        if len(row) == self.width - 1 > 1:  # above row names or a trailing separator
            return sum(map(bool, row)) / self.width
        if len(row) < self.width:
            return 0
        return sum(bool(row[index]) for index in indexes) / len(indexes)

    def find_header_index(self, na: tuple[str, ...]) -> int | None:
        """The index in `rows` of the first row that names most columns, or of a better one."""
        best: int | None = None
        dense_count = len({*self.value_columns} & {*self.filled_columns})
        for index, row in enumerate(self.rows[: limits.MAX_HEADER_LINES]):
            coverage = self.measure_coverage(row)
            if best is None:
                is_continued = self._may_follow_header(index + 1)
                is_title = len(self.filled_columns) > 2 and sum(map(bool, row)) < 2
                if coverage >= 0.5 and not is_title and (is_continued or self.width == 1):
                    best = index
                continue
            cells = [row[i] for i in self.value_columns if i < len(row) and row[i]]
            value_count = sum(is_value(cell) or is_placeholder(cell, na) for cell in cells)
            if not self.value_columns or 2 * value_count > dense_count:  # the first row of data
                break
            if value_count:  # such as "Last updated,2020-05-28"
                continue
            previous = self.records[index - 1]
            is_after_gap = self.records[index].index > previous.index + previous.line_count
            is_after_gap |= previous.text.startswith(_COMMENT_PREFIX)
            margin = coverage - self.measure_coverage(self.rows[best])
            if margin > 0 or (margin == 0 and is_after_gap):
                best = index
        return best

    def _may_follow_header(self, index: int) -> bool:
        if index == len(self.rows):
            return True
        text = self.records[index].text
        if text.startswith(_COMMENT_PREFIX) and self.records[0].text.startswith(_COMMENT_PREFIX):
            return False
        return len(self.rows[index]) > 1 or bool(RULE_PATTERN.fullmatch(text))

    def is_data(self, row: list[str]) -> bool:
        """Whether `row` has values above all the values, other than years or a rising sequence."""
        cells = [row[index] for index in self.value_columns if index < len(row) and row[index]]
        if not cells or not all(map(is_value, cells)) or any(map(_is_label_number, cells)):
            return False
        if all(re.match(r"(1[89]|20)\d\d(?![\d.,])", cell) for cell in cells):
            return False
        is_rising = len(cells) > 2 and all(map(str.isdecimal, cells))
        is_rising = is_rising and all(int(a) < int(b) for a, b in pairwise(cells))
        return not (is_rising and len(cells) < len(row))


def _is_label_number(cell: str) -> bool:
    """Whether `cell` is a name such as `3M` or `10 Yr`."""
    return bool(re.fullmatch(r"\d+ ?[^\W\d_]+", cell))


def _split_tables(lines: LineBuffer, options: InputOptions) -> list[_Table]:
    records = list(lines.iter_records(0))
    if options.table:
        records = list(takewhile(lambda record: record.text.strip(b" \t,;|"), records))
    tables = [_Table(records, delimiter) for delimiter in options.delimiter or DELIMITERS]
    if not tables[0].rows:
        raise EmptyInputError(lines.stream.name)
    return tables


def infer_header(lines: LineBuffer, options: InputOptions) -> HeaderCandidate:
    """Return the header of the consistent delimiter that gives the most columns."""
    tables = _split_tables(lines, options)
    candidates = [
        (table, index)
        for table in tables
        if (index := table.find_header_index(options.na)) is not None
        and table.width > 1
        # Spaces also split a single column of names, or of dates with times.
        and (
            table.delimiter != " "
            or not index
            or any(map(NUMBER_PATTERN.fullmatch, table.rows[-1]))
        )
    ]
    headers = [table.records[index] for table, index in candidates if table.delimiter != " "]

    def is_title(table: _Table, index: int) -> bool:
        """Whether another delimiter's header is below the record, and lacks this delimiter."""
        later = (each.text for each in headers if each.index > table.records[index].index)
        return any(table.delimiter.encode() not in text for text in later)

    # A wrong delimiter, such as a decimal comma, can be consistent below the header.
    table, index = min(
        (candidate for candidate in candidates if not is_title(*candidate)),
        key=lambda c: (c[0].delimiter == " ", c[0].records[c[1]].index, -c[0].width),
        default=(tables[0], 0),
    )
    record, cells = table.records[index], table.rows[index]
    if table.is_data(cells):
        line = lines.dropped_count + record.index + 1
        raise create_no_header_error(f"{lines.stream.name}, line {line}")
    if cells[0].startswith("#") and table.delimiter != " ":  # numpy writes its header as a comment
        cells = [cells[0].removeprefix("# "), *cells[1:]]
    elif cells[0] == "#" and len(cells) > table.width:
        cells = cells[1:]
    return HeaderCandidate(record.index, record.line_count, table.delimiter, cells)


def create_positional_header(lines: LineBuffer, options: InputOptions) -> HeaderCandidate:
    """Return a header of no lines that names the columns by position, for --no-header."""

    def rank_table(table: _Table) -> tuple[bool, bool, float, int]:
        is_split = table.width > 1 and len(table.rows[0]) > 1
        numeric_count = sum(bool(NUMBER_PATTERN.fullmatch(cell)) for cell in table.rows[0])
        return is_split, table.delimiter != " ", numeric_count / len(table.rows[0]), table.width

    table = max(filter(lambda table: table.rows, _split_tables(lines, options)), key=rank_table)
    width = max(map(len, table.rows)) if options.pad_rows else table.width
    while width > 1 and not any(any(row[width - 1 :]) for row in table.rows):
        width -= 1
    return HeaderCandidate(0, 0, table.delimiter, list(map(create_positional_name, range(width))))
