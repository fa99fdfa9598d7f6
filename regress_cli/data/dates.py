"""Parsing labels as dates. The whole column determines the order of day, month and year."""

import re
from datetime import date, datetime

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.errors import DataError, UsageError, quote_text

EXCEL_FORMAT = "excel"
YEAR_PATTERN = r"([12]\d{3})"

_YEAR_LAST_DIGITS = r"^[0-3]?\d[0-3]\d(19|20)\d\d$"
_YEAR_FIRST = "%y-%m-%d"
_CLOCK_FORMATS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_ZONED_CLOCK_FORMATS = (" %H:%M:%S%.f%#z", " %H:%M%#z")
# Patterns, after separators have become hyphens, and the formats that each may be in.
_DAY_FORMATS = {
    r"\d{4}-\d\d?-\d\d?": ("%Y-%m-%d",),
    r"\d\d?-\d\d?-\d{4}": ("%m-%d-%Y", "%d-%m-%Y"),
    r"\d\d?-\d\d?-\d\d": ("%m-%d-%y", "%d-%m-%y", _YEAR_FIRST),
    r"\d\d?-[A-Za-z]{3,9}-\d{4}": ("%d-%B-%Y", "%d-%b-%Y"),
    r"\d\d?-[A-Za-z]{3}-\d\d": ("%d-%b-%y",),
    r"[A-Za-z]{3,9}-\d\d?-\d{4}": ("%B-%d-%Y", "%b-%d-%Y"),
}
_MONTH = "((?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*)"
# Each rewrites one spelling; a month, a quarter or a half-year becomes its first day.
_REWRITES = (
    (r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? ", ""),
    (r"(?i)\b(sep)t\b", "${1}"),
    (r"(\d)(?:st|nd|rd|th)\b", "${1}"),
    (r"^(\d{4})(?:[年년] ?|\. )(\d\d?)(?:[月월] ?|\. )(\d\d?)[日일.]", "${1}-${2}-${3}"),
    (r"^(\d{4})[年년] ?(\d\d?)[月월]$", "${1}-${2}"),
    (r"^\d{4}-\d\d-\d\d/(\d{4}-\d\d-\d\d)$", "${1}"),  # a week of pandas is its last day
    (rf"^{YEAR_PATTERN}(0[1-9]|1[0-2])([0-3]\d)( |$)", "${1}-${2}-${3}${4}"),
    (rf"^{YEAR_PATTERN}(0[1-9]|1[0-2])$", "${1}-${2}-01"),
    (rf"^{YEAR_PATTERN}(?:[-/:_]|[-: ]?[Mm])(\d\d?)$", "${1}-${2}-01"),
    (rf"^(\d\d?)[-/]{YEAR_PATTERN}$", "${2}-${1}-01"),
    (rf"^{_MONTH}[.,]?[-/ ]?{YEAR_PATTERN}$", "01-${1}-${2}"),
    (rf"^{YEAR_PATTERN}[- ]?{_MONTH}$", "01-${2}-${1}"),
    (rf"^{YEAR_PATTERN}[-/ ]{_MONTH}[-/ ](\d\d?)( |$)", "${3}-${2}-${1}${4}"),
    (rf"^(?:[Qq]([1-4])|([1-4])Q)[-/ ]?{YEAR_PATTERN}$", "${3}Q${1}${2}"),
    *((rf"^{YEAR_PATTERN}[-:/. ]?[Qq]0?{q}$", f"${{1}}-{3 * q - 2}-01") for q in (1, 2, 3, 4)),
    *((rf"^{YEAR_PATTERN}[- ]?[Hh]{half}$", f"${{1}}-{6 * half - 5}-01") for half in (1, 2)),
    (rf"^(\d\d?){_MONTH}(\d{{4}}|\d\d)(?:[: ](\d)|$)", "${1}-${2}-${3} ${4}"),
    (r"^(\w+)(?:[/.]|\.? )(\w+)(?:[/.]|[,.]? )(\d+)( |T|$)", "${1}-${2}-${3}${4}"),
    (r"(\d)T(\d)", "${1} ${2}"),
    (r" ?(Z|UTC)$", "+00:00"),
    (" $", ""),
)
_SHORT_MONTH_PATTERN = rf"^(?:{_MONTH}[- ]'?(\d\d)|(\d\d)-{_MONTH})$"  # Jan-19 or 19-Jan
_ISO_WEEK_PATTERN = r"^(\d{4})-?W(\d\d)$"
_ISO_PATTERN = r"^\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?$"
_ZONE_PATTERN = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_MAX_YEARS_AHEAD = 20  # a two-digit year later than this is in the last century
_EXCEL_EPOCH = np.datetime64("1899-12-30", "us")
_MAX_EXCEL_SERIAL = 2_958_466  # the first day of the year 10000


class NotDatesError(DataError):
    def __init__(self, column: str, text: str) -> None:
        super().__init__(column, text)

    def __str__(self) -> str:
        column, text = self.args
        return (
            f"{quote_text(text)} in the column {quote_text(column)} is not a date like the rest; "
            "correct it, or describe the dates with --date-format, as in --date-format %d/%m/%Y"
        )


def looks_like_date(text: str) -> bool:
    has_digits = re.search(r"\d\d", text) is not None
    return has_digits and bool(_get_day_formats(_normalize_dates(pl.Series([text]))[0]))


def parse_dates(text: pl.Series, column: str, date_format: str | None = None) -> Array:
    """Parse `text` to datetime64[us], shape (len(text),). An ambiguous column is an error."""
    if not len(text):
        return np.empty(0, "datetime64[us]")
    candidates = parse_date_candidates(text, date_format)
    if not candidates:
        raise NotDatesError(column, text[0])
    first, *others = candidates.values()
    if first.has_nulls():
        raise NotDatesError(column, text.filter(first.is_null())[0])
    for other in (other for other in others if not other.equals(first)):
        example = text.filter(other != first)[0]
        separator = match[0] if (match := re.search(r"[-/. ](?=\d+[-/. ]\d)", example)) else ""
        choices = (f"--date-format {key.replace('-', separator)}" for key in candidates)
        raise DataError(
            f"the dates in {quote_text(column)}, such as {quote_text(example)}, fit several "
            f"orders of day, month and year; choose {' or '.join(choices)}"
        )
    return first.to_numpy()


def parse_date_candidates(text: pl.Series, date_format: str | None) -> dict[str, pl.Series]:
    """The dates under each format that parses the most labels; null where it does not."""
    if date_format == EXCEL_FORMAT:
        serials = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        return {date_format: pl.Series(convert_excel_serials(serials.to_numpy()))}
    if date_format:
        return {date_format: _parse_with_user_format(text, date_format)}
    if has_year_last_digits(text):
        text = text.str.zfill(8).str.replace(r"^(\d\d)(\d\d)", "${1}-${2}-")
    normalized = _normalize_dates(text)
    formats = _get_day_formats(normalized[0]) or _get_day_formats(normalized[len(text) // 2])
    candidates = {key: _parse_with_any_clock(normalized, key) for key in formats}
    min_null_count = min(map(pl.Series.null_count, candidates.values()), default=0)
    candidates = {k: v for k, v in candidates.items() if v.null_count() == min_null_count}
    is_hyphenated = "-" in text[len(text) // 2][:3]
    if _YEAR_FIRST in candidates and not is_hyphenated and not _suggests_year_first(candidates):
        del candidates[_YEAR_FIRST]
    return candidates


def has_year_last_digits(text: pl.Series) -> bool:
    """Whether every label is like 31012020 or 1312020. One or two such numbers may be chance."""
    return text.str.contains(_YEAR_LAST_DIGITS).all() and text.n_unique() > 2


def _suggests_year_first(candidates: dict[str, pl.Series]) -> bool:
    """Year first is rare with / or ., so require the shortest span and no future date."""
    spans = {key: _compute_span(dates) for key, dates in candidates.items()}
    year_first_span = spans.pop(_YEAR_FIRST)
    is_past = not (candidates[_YEAR_FIRST] > datetime.now()).any()
    return all(is_past and year_first_span < span for span in spans.values())


def convert_excel_serials(serials: Array) -> Array:
    """Days since Excel's epoch as datetime64[us], to the second; NaT where out of range."""
    is_valid = (serials >= 0) & (serials < _MAX_EXCEL_SERIAL)
    seconds = np.rint(np.where(is_valid, serials, 0) * 86_400.0).astype("timedelta64[s]")
    instants: Array = _EXCEL_EPOCH + seconds
    instants[~is_valid] = np.datetime64("NaT", "us")
    return instants


def has_time_zone(text: str) -> bool:
    return re.search(_ZONE_PATTERN, text) is not None


def strip_time_zones(text: pl.Series, literal: str) -> pl.Series:
    """`text` without its time zones, unless `literal`, to which it is compared, has one."""
    return text if has_time_zone(literal) else text.str.replace(_ZONE_PATTERN, "${1}")


def parse_clock_times(text: pl.Series, column: str, date_format: str | None) -> Array | None:
    """The local times of `text`, ignoring its time zones; None unless every label has one."""
    if not len(text) or not (has_time_zone(text[0]) and text.str.contains(_ZONE_PATTERN).all()):
        return None
    clock_format = date_format and re.sub(r" ?(%[:#]*z|Z|UTC)$", "", date_format)
    if date_format and clock_format == date_format:
        return None
    return parse_dates(strip_time_zones(text, ""), column, clock_format)


def compute_period_end(text: str, start: Array) -> Array:
    """The first instant after the year, half-year, quarter, month, day or instant in `text`."""
    parts = re.findall(r"\d+|[A-Za-z]{3,}", text)
    if re.search(_ISO_WEEK_PATTERN, text):
        return start + np.timedelta64(7, "D")
    if len(parts) > 3:
        return start + np.timedelta64(1, "us")
    if len(parts) == 3 or len(parts[0]) == len(text) == len("20110131"):
        return start + np.timedelta64(1, "D")
    month_counts = {YEAR_PATTERN: 12, r".*\d[- ]?h\d": 6, ".*q.*": 3, ".*": 1}
    months = next(n for pattern, n in month_counts.items() if re.fullmatch(pattern, text.lower()))
    return np.asarray(start.astype("datetime64[M]") + np.timedelta64(months, "M"))


def _normalize_dates(text: pl.Series) -> pl.Series:
    if text.str.contains(_ISO_PATTERN).all():
        return text
    if text.str.contains(_ISO_WEEK_PATTERN).all():
        mondays = text.str.replace(_ISO_WEEK_PATTERN, "${1}-${2}-1")
        return mondays.str.to_date("%G-%V-%u", strict=False).cast(pl.String).fill_null(text)
    if _has_short_years(text):
        text = text.str.replace(_SHORT_MONTH_PATTERN, "01-${1}${4}-${2}${3}")
    for pattern, replacement in _REWRITES:
        if text.str.contains(pattern).any():  # much cheaper than a replacement
            text = text.str.replace(pattern, replacement)
    return text


def _has_short_years(text: pl.Series) -> bool:
    """Whether the numbers in labels such as Jan-19 are years, and not days of the month."""
    labels = text.filter(text.str.contains(_SHORT_MONTH_PATTERN))
    if not len(labels):
        return False
    numbers = set(labels.str.extract(r"(\d\d)").cast(pl.Int32))
    is_consecutive = max(numbers) - min(numbers) < len(numbers)
    return not numbers <= set(range(1, 32)) or (is_consecutive and not numbers >= {1, 30})


def _get_day_formats(example: str) -> tuple[str, ...]:
    day = example.partition(" ")[0]
    return next((_DAY_FORMATS[key] for key in _DAY_FORMATS if re.fullmatch(key, day)), ())


def _parse_with_format(text: pl.Series, date_format: str) -> pl.Series:
    parsed = text.str.to_datetime(date_format, time_unit="us", strict=False, cache=False)
    parsed = parsed.dt.replace_time_zone(None)
    if "%Y" in date_format:  # it also accepts 19 as a year of the first century
        return parsed.set((parsed.dt.year() < 100).fill_null(False), None)
    if "%y" in date_format:
        return _assign_centuries(parsed)
    return parsed


def _assign_centuries(dates: pl.Series) -> pl.Series:
    """Correct the century of `dates`, which were parsed from two-digit years."""

    def move_back(dates: pl.Series, last_year: int) -> pl.Series:
        is_later = (dates.dt.year() > last_year).fill_null(False)
        return dates.dt.offset_by("-100y").zip_with(is_later, dates)

    dates = move_back(dates, date.today().year + _MAX_YEARS_AHEAD)
    years = dates.dt.year().drop_nulls().unique().sort().to_numpy()
    # A series that runs through the cutoff year, as 1926 to 2020 does, ends at its largest gap.
    if len(years) > 1 and years[-1] - years[0] == 99 and (gaps := np.diff(years)).max() > 1:
        return move_back(dates, int(years[gaps.argmax()]))
    return dates


def _parse_with_any_clock(text: pl.Series, day_format: str) -> pl.Series:
    pattern = next(pattern for pattern, formats in _DAY_FORMATS.items() if day_format in formats)
    pattern = r"\d\d-\d\d-\d\d" if day_format == _YEAR_FIRST else pattern
    text = text.set(~text.str.contains(f"^{pattern}( |$)"), None)
    parsed = _parse_with_format(text, day_format)
    for clock_format in (*_CLOCK_FORMATS, *_ZONED_CLOCK_FORMATS):
        if parsed.null_count() > text.null_count():
            parsed = parsed.fill_null(_parse_with_format(text, day_format + clock_format))
    return parsed


def _parse_with_user_format(text: pl.Series, date_format: str) -> pl.Series:
    """A format without a month or a day stands for the first; one without a clock allows any."""
    if re.fullmatch("%[ymd](%[Yymd]){1,2}", date_format):  # a number loses its leading zero
        text = text.str.zfill(len(date_format) + 2 * date_format.count("Y"))
    completed, full_format = text, date_format
    for directive, equivalents in (("%m", "mbBhjFDUVW"), ("%d", "dejFDUVW")):
        if not re.search(f"%-?[{equivalents}s]", date_format):
            completed, full_format = completed + " 1", f"{full_format} {directive}"
    if re.search("%[UVW]", date_format) and not re.search("%[uwaA]", date_format):
        completed, full_format = completed + " 1", f"{full_format} %u"
    try:
        parsed = _parse_with_format(completed, full_format)
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"--date-format: {str(error).splitlines()[0]}") from None
    day_format = re.sub("[/. ]", "-", date_format)
    if parsed.has_nulls() and any(day_format in formats for formats in _DAY_FORMATS.values()):
        return parsed.fill_null(_parse_with_any_clock(_normalize_dates(text), day_format))
    return parsed


def _compute_span(dates: pl.Series) -> int:
    ticks = dates.drop_nulls().to_physical().to_numpy()
    return int(np.ptp(ticks)) if len(ticks) else 0
