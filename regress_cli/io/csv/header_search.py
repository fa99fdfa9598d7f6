"""Finding the header and delimiter of delimited text from the required column names."""

import re
from itertools import product

from msgspec import Struct

from regress_cli import limits
from regress_cli.errors import DataError, RegressError, UnknownColumnError, format_count
from regress_cli.headers import Headers, RepeatedColumnError
from regress_cli.io.chunk import HeaderCheck
from regress_cli.io.csv.fields import NUMBER_PATTERN, is_numeric_header, split_fields
from regress_cli.io.csv.line_buffer import LineBuffer, join_lines


class EmptyInputError(DataError):
    """The argument is the name of the input."""

    def __str__(self) -> str:
        return f"{self.args[0]} is empty; it needs a header and rows of data"


def create_no_header_error(location: str) -> DataError:
    return DataError(
        f"{location}: numbers where a header should be; use --no-header to name the columns "
        f"column_1, column_2, ..., or --skip if the header is below line {limits.MAX_HEADER_LINES}"
    )


class HeaderCandidate(Struct, frozen=True):
    index: int
    line_count: int
    delimiter: str
    cells: list[str]
    error: RegressError | None = None


def _create_candidates(
    lines: LineBuffer, index: int, delimiters: str, check_headers: HeaderCheck
) -> list[HeaderCandidate]:
    text, line_count = lines.get_record(index)
    variants = [join_lines(text)]
    # numpy writes its header as a comment.
    if text.startswith(b"# ") and re.match(
        rb"\s*[-+]?\d", lines.get_line(index + line_count) or b""
    ):
        variants.append(variants[0][2:])
    candidates = []
    for variant, delimiter in product(variants, delimiters):
        cells = split_fields(variant, delimiter)
        if not any(cells):
            continue
        try:
            check_headers(Headers(cells))
            candidates.append(HeaderCandidate(index, line_count, delimiter, cells, None))
        except RegressError as error:
            candidates.append(HeaderCandidate(index, line_count, delimiter, cells, error))
    return candidates


def _has_required_names(candidate: HeaderCandidate) -> bool:
    return candidate.error is None or isinstance(candidate.error, RepeatedColumnError)


def _is_consistent_with_rows(candidate: HeaderCandidate, lines: LineBuffer) -> bool:
    """Whether the next lines have the candidate's field count, which excludes a title."""
    following = list(
        lines.iter_following(candidate.index + candidate.line_count - 1, candidate.delimiter, 5)
    )
    rows = [split_fields(line, candidate.delimiter) for line in following]
    width = len(get_column_names(candidate, rows, following))
    consistent = [len(row) >= width and not any(row[width:]) for row in rows]
    return 2 * sum(consistent) > len(consistent)


def find_header(lines: LineBuffer, delimiters: str, check_headers: HeaderCheck) -> HeaderCandidate:
    matching: list[HeaderCandidate] = []
    rejected: list[HeaderCandidate] = []
    for index in range(limits.MAX_HEADER_LINES):
        if lines.get_line(index) is None:
            break
        for candidate in _create_candidates(lines, index, delimiters, check_headers):
            if not _has_required_names(candidate):
                rejected.append(candidate)
            elif matching and matching[0].cells == candidate.cells and matching[0].index < index:
                return matching[0]
            elif _is_consistent_with_rows(candidate, lines):
                return candidate
            else:
                matching.append(candidate)
        if matching and index > matching[0].index + 20:
            break
    if matching:
        return matching[0]
    if not rejected:
        raise EmptyInputError(lines.stream.name)
    raise _select_header_error(rejected, lines)


def _select_header_error(candidates: list[HeaderCandidate], lines: LineBuffer) -> RegressError:
    """Return the error of the candidate that is most likely the intended header."""
    unspaced_first = sorted(candidates, key=lambda candidate: candidate.delimiter == " ")
    consistent = (
        c for c in unspaced_first if len(c.cells) > 1 and _is_consistent_with_rows(c, lines)
    )
    best_candidate = next(consistent, candidates[0])
    assert best_candidate.error is not None
    if isinstance(best_candidate.error, UnknownColumnError):
        location = f"{lines.stream.name}, line {lines.dropped_count + best_candidate.index + 1}"
        if (
            any("\ufffd" in cell for cell in best_candidate.cells)
            and not best_candidate.error.name.isascii()
        ):
            return DataError(
                f"{location}: the header is not UTF-8; name its encoding with --encoding"
            )
        if all(map(NUMBER_PATTERN.fullmatch, best_candidate.cells)):
            return create_no_header_error(location)
    return best_candidate.error


def _reject_headers(headers: Headers) -> None:
    raise UnknownColumnError("", headers.names)


def skip_tables(
    lines: LineBuffer,
    delimiters: str,
    table_number: int,
    check_headers: HeaderCheck | None,
    na: tuple[str, ...],
) -> None:
    """Drop lines up to the header of table `table_number`."""
    check_headers = check_headers or _reject_headers

    def is_header(candidate: HeaderCandidate) -> bool:
        if not _has_required_names(candidate):
            below = split_fields(lines.get_line(candidate.line_count) or b"", candidate.delimiter)
            if (
                is_in_table
                or candidate.delimiter == " "
                or not is_numeric_header(candidate.cells, below, na)
            ):
                return False
        return _is_consistent_with_rows(candidate, lines)

    table_count, is_in_table = 0, False
    while (line := lines.get_line(0)) is not None:
        if not line.strip(b" \t\r\n,;|"):
            is_in_table, dropped_count = False, lines.dropped_count
            if not any(lines.iter_following(0, ",", 1)):  # a long gap
                lines.drop_blank_lines(",")
            if lines.dropped_count > dropped_count:
                continue
        elif (not is_in_table or not re.search(rb"\d", line)) and any(
            map(is_header, _create_candidates(lines, 0, delimiters, check_headers))
        ):
            table_count, is_in_table = table_count + 1, True
            if table_count == table_number:
                return
        lines.drop_lines(1)
    raise DataError(
        f"--table {table_number}: {lines.stream.name} holds {format_count(table_count, 'table')}"
    )


def get_column_names(
    header: HeaderCandidate, rows: list[list[str]], raw_lines: list[bytes]
) -> list[str]:
    """Return the header's cells, with an empty name for R's row names and none trailing."""
    names = list(header.cells)
    if _has_row_names(header, rows, raw_lines):
        return ["", *names]
    while len(names) > 1 and not names[-1].strip():
        filled_count = sum(
            len(row) >= len(names) and bool(row[len(names) - 1].strip()) for row in rows
        )
        if 2 * filled_count > len(rows):
            break
        names.pop()
    return names


def _has_row_names(header: HeaderCandidate, rows: list[list[str]], raw_lines: list[bytes]) -> bool:
    """Whether one extra field in every row is R's row names, and not a stray delimiter."""
    while rows and len(rows[-1]) < len(header.cells):  # footnotes
        rows, raw_lines = rows[:-1], raw_lines[:-1]
    if not rows or any(len(row) != len(header.cells) + 1 for row in rows):
        return False
    first = [row[0] for row in rows]
    if not any(row[-1].strip() for row in rows) or len(set(first)) < len(first):
        return False
    is_quoted = all(line.startswith(b'"') for line in raw_lines)
    if all(map(NUMBER_PATTERN.fullmatch, first)):  # row numbers, or a measurement?
        integers = [int(cell) for cell in first if re.fullmatch("[0-9]{1,10}", cell)]
        if 2 * len(integers) < len(first) or not (is_quoted or integers == sorted(integers)):
            return False
    if header.delimiter in " \t" or is_quoted:
        return not (header.delimiter == " " and all(cell.endswith(",") for cell in first))
    is_sequential = first == [str(count + 1) for count in range(len(first))]
    is_id_header = re.fullmatch(r"(?i)(.*id|.*no|obs|row|index|[nitx])", header.cells[0])
    return is_sequential and len(header.cells) > 1 and not is_id_header
