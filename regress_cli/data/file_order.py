"""Checking that the file's order is the order of time, for models that rely on it."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.data.dataset import Dataset
from regress_cli.data.dates import parse_date_candidates
from regress_cli.data.sample import ROW, Block, ColumnKey
from regress_cli.data.sorting import SortKeys
from regress_cli.data.time_index import get_series_codes
from regress_cli.data.time_scale import parse_if_dates
from regress_cli.errors import DataError, quote_text
from regress_cli.headers import Headers

_YEAR_COLUMN = "year"
_MAX_PREVIEW_COLUMNS = 50
_TIME_NAME = re.compile(r"date|time|year|quarter|month|week|day|period", re.IGNORECASE)
_DATE_HINT = re.compile(r".*\d[-/. :A-Za-z]*\d.*")
_NUMERIC_DATE = re.compile(
    r"((1[6-9]|2[01])\d\d(\d{1,2}|\d{4}|[.,]\d\d?)|\d{5}|\d{7,14})(\.0)?|\d\d?\.\d{4}"
)
_DATE_COLUMNS = ("date", "datetime", "timestamp")
# Columns that divide a time, and how many rows of one series may then share it.
_SUBPERIOD_COUNTS = {"quarter|qtr|q": 4, "month|mon|m": 12, "week": 53}
_FINE_SUBPERIODS = "day|time|hour|minute|period"


def find_time_columns(
    headers: Headers, preview: Sequence[Sequence[str]], date_format: str | None
) -> tuple[ColumnKey, ...]:
    """The columns whose first cells are dates, and any that is called year."""
    return tuple(
        ColumnKey(name, as_labels=True)
        for name, cells in zip(headers.names, preview, strict=False)
        if name
        and (_is_time_name(name, cells) or _are_dates(cells, date_format))
        and headers.names.count(name) == 1
    )


def _is_time_name(name: str, cells: Sequence[str]) -> bool:
    """Numbers under a name such as date are times in any unit, unless they are days of a month."""
    if name.casefold() in _DATE_COLUMNS:
        return any(re.fullmatch(r"\d{3,}([.,]\d+)?", cell) for cell in cells)
    return name.casefold() == _YEAR_COLUMN


def may_have_time_column(headers: Headers) -> bool:
    """A preview of a wide columnar file is slow, so there a header must suggest a time."""
    return len(headers.names) <= _MAX_PREVIEW_COLUMNS or any(map(_TIME_NAME.search, headers.names))


def detect_time_order(
    headers: Headers, preview: Sequence[Sequence[str]], date_format: str | None
) -> bool:
    """Whether a time column runs forwards or backwards in `preview`, the input's first rows.

    A quarter of its changes may go the other way, as at each new unit of a panel.
    """
    for key in find_time_columns(headers, preview, date_format):
        cells = pl.Series(preview[list(headers.names).index(key.name)], dtype=pl.String)
        for times in _list_interpretations(cells, key.name, date_format):
            steps = np.diff(times[~np.isnan(times)])
            fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
            if more and 3 * fewer <= more:
                return True
    return False


def _are_dates(cells: Sequence[str], date_format: str | None) -> bool:
    cells = [cell for cell in cells if _DATE_HINT.fullmatch(cell)]
    if not cells:
        return False
    if re.fullmatch(r"[-+]?\d*[.,]?\d*([eE][-+]?\d+)?", cells[0]):
        is_plausible = all(map(_NUMERIC_DATE.fullmatch, cells))
        return is_plausible and parse_if_dates(pl.Series(cells), date_format) is not None
    candidates = parse_date_candidates(pl.Series(cells), date_format)
    return any(2 * dates.null_count() < len(dates) for dates in candidates.values())


def validate_file_order(
    dataset: Dataset,
    order: SortKeys,
    keys: Sequence[ColumnKey],
    block: Block,
    date_format: str | None,
    remedy: str,
) -> None:
    """Raise DataError if a time column in `keys` decreases. `remedy` has a {} for its name."""
    for key in keys:
        advice = (
            f"{remedy.format(key.name)}, or add --file-order if the rows are in the right order"
        )
        if key in order.by:
            raise DataError(
                f"the model depends on the order of the rows, and --by {key.name} puts different "
                f"times in different groups; {advice}"
            )
        labels = dataset.labels[key].text
        decreases = [
            _find_decrease(np.append(times, np.nan)[block[key]], get_series_codes(block))
            for times in _list_interpretations(labels, key.name, date_format)
        ]
        if decreases and all(decreases):
            earlier, later = decreases[0]
            first, second = (quote_text(labels[int(block[key][row])]) for row in (earlier, later))
            raise DataError(
                f"{dataset.locations.locate_row(int(block[ROW][later]))}: the model depends on the "
                f"order of the rows, but {key.name} goes back from {first} to {second}; {advice}"
            )


def warn_of_repeated_times(
    dataset: Dataset, keys: Sequence[ColumnKey], block: Block, column_names: Sequence[str]
) -> None:
    """Warn if successive rows of a series share their time, as in a panel sorted by date."""
    words = {word for name in column_names for word in re.findall("[a-z]+", name.casefold())}
    time_words = {word for key in keys for word in re.findall("[a-z]+", key.name.casefold())}

    def has_column(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words - time_words)

    if has_column(_FINE_SUBPERIODS):
        return
    lag = 1
    if all(key.name.casefold() == _YEAR_COLUMN for key in keys):
        lag = max((n for pattern, n in _SUBPERIOD_COUNTS.items() if has_column(pattern)), default=1)
    series = get_series_codes(block)
    is_repeated: Array = series[lag:] == series[:-lag]
    for key in keys:
        codes = block[key]
        is_repeated &= (codes[lag:] == codes[:-lag]) & (codes[lag:] >= 0)
    varying = [key for key in keys if len(dataset.labels[key].text) > 1]
    if varying and is_repeated.any():
        key, index = varying[0], int(is_repeated.argmax()) + lag
        dataset.warnings.append(
            f"{dataset.locations.locate_row(int(block[ROW][index]))}: {key.name} "
            f"{quote_text(dataset.labels[key].text[int(block[key][index])])} is repeated, so lags "
            "may take another unit's row; name the unit with --panel, or add --file-order if the "
            "rows are one series"
        )


def _list_interpretations(labels: pl.Series, name: str, date_format: str | None) -> list[Array]:
    """Each label's time as a float, NaN if it has none, for each way to read the column."""
    if not len(labels):
        return []
    numbers = labels.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if 2 * numbers.null_count() < len(labels):
        instants = parse_if_dates(labels, date_format)
        return [numbers.to_numpy() if instants is None else instants.astype(np.int64).astype(float)]
    candidates = parse_date_candidates(labels, date_format).values()
    if not candidates and name.casefold() == _YEAR_COLUMN:  # such as FY2019 or 2019/20
        return [labels.str.extract(r"(\d{4})").cast(pl.Float64).to_numpy()]
    return [dates.to_physical().cast(pl.Float64).to_numpy() for dates in candidates]


def _find_decrease(times: Array, series: Array) -> tuple[int, ...]:
    """The first two successive rows of a series whose time decreases; empty if there are none."""
    rows = np.flatnonzero(~np.isnan(times))
    decreases = np.flatnonzero((np.diff(times[rows]) < 0) & (np.diff(series[rows]) == 0))
    return tuple(rows[decreases[0] : decreases[0] + 2].tolist()) if len(decreases) else ()
