"""Rows to forecast: blank ones that the input has, and those that --horizon appends."""

import numpy as np
import polars as pl
from msgspec.structs import replace

from regress_cli import limits
from regress_cli.arrays import Array, combine_codes, compute_run_lengths, find_run_starts
from regress_cli.data.dataset import Dataset
from regress_cli.data.dates import strip_time_zones
from regress_cli.data.frequency import TimedRows, infer_frequencies
from regress_cli.data.future_times import continue_dates, format_like, infer_date_formatter
from regress_cli.data.indexing import IndexSpec
from regress_cli.data.sample import TIME, ColumnKey
from regress_cli.data.time_index import add_times
from regress_cli.data.time_scale import TimeScale, parse_time_scale
from regress_cli.errors import DataError, UsageError, quote_text

# The time index skips a dated row without values, as a holiday. This column gives it a value.
_IS_PERIOD = ColumnKey("\1is period")
_SPELLING_SAMPLE_SIZE = 400


def add_future_rows(dataset: Dataset, spec: IndexSpec, horizon: int) -> pl.DataFrame | None:
    """Appends `horizon` rows to each series of the unsorted `dataset`; returns their keys."""
    keys = spec.sort_keys
    if underived := [key.name for key in keys.keys if key not in dataset.columns]:
        if horizon:
            raise UsageError(
                f"--horizon cannot continue the definition {quote_text(underived[0])}; "
                "add the future rows to the input"
            )
        return None
    scale = (
        add_times(replace(dataset, notes=[]), keys.time, spec.date_format) if keys.time else None
    )
    ranks = dataset.columns.pop(TIME).read_all() if scale else np.arange(dataset.row_count)
    codes = [dataset.columns[key].read_all() for key in keys.keys if key not in keys.time]
    rows = np.flatnonzero(np.logical_and.reduce([each >= 0 for each in (ranks, *codes)]))
    if not len(rows):
        return None
    groups, series = (
        combine_codes([each[rows] for each in parts])[0] if parts else np.zeros(len(rows), int)
        for parts in (codes[: len(keys.by)], codes)
    )
    order = np.lexsort((ranks[rows], series))
    rows, groups, series = rows[order], groups[order], series[order]
    starts = find_run_starts(series)
    last_rows = rows[starts + compute_run_lengths(starts, len(rows)) - 1]
    if len(last_rows) * horizon > limits.MAX_APPENDED_ROWS:
        raise UsageError(
            f"--horizon {horizon} for {len(last_rows):,} series would append "
            f"over {limits.MAX_APPENDED_ROWS:,} rows; reduce it"
        )
    times: dict[str, pl.Series] = {}
    if scale:
        timed = TimedRows(groups, series, ranks[rows], scale)
        is_period = _mark_periods(dataset, spec, rows, timed)
        if horizon:
            times = _continue_times(dataset, spec, rows[is_period], timed.take(is_period), horizon)
    return _append_rows(dataset, spec, np.repeat(last_rows, horizon), times) if horizon else None


def _mark_periods(dataset: Dataset, spec: IndexSpec, rows: Array, timed: TimedRows) -> Array:
    """Whether each of `rows` is a period: all but the blank days before a series' last value."""
    names, block = {key.name for key in spec.sort_keys.keys}, dataset.get_sample().read_all()
    has_value = np.zeros(dataset.row_count, bool)
    for key in (key for key in dataset.columns if key.name not in names and key.name[0] != "\0"):
        has_value |= block[key] >= 0 if key in dataset.labels else ~np.isnan(block[key])
    has_value, last_ranks = has_value[rows], np.full(timed.series[-1] + 1, -1)
    last_ranks[timed.series[has_value]] = timed.ranks[has_value]
    is_period: Array = has_value | (timed.ranks > last_ranks[timed.series])
    period = spec.get_saved_period({}) if spec.get_saved_period else None
    is_period |= period is not None and period.unit not in ("day", "observation")
    marks = np.full(dataset.row_count, np.nan)
    marks[rows[is_period]] = 1
    dataset.set_column(_IS_PERIOD, marks)
    return is_period


def _continue_times(
    dataset: Dataset, spec: IndexSpec, rows: Array, timed: TimedRows, horizon: int
) -> dict[str, pl.Series]:
    """For each time column, the labels of `horizon` periods after each series."""
    keys, scale, block = spec.sort_keys, timed.scale, dataset.get_sample().read_all()
    error = DataError(
        f"--horizon cannot continue the times in {quote_text(keys.time[0].name)}, whose spacing or "
        "spelling is irregular; add the future rows to the input, with a blank response"
    )
    inferred, parts = infer_frequencies(timed, int(timed.groups[-1]) + 1), []
    for indices in np.split(np.arange(len(rows)), find_run_starts(timed.groups)[1:]):
        first_row = int(rows[indices[0]])
        labels = {k.name: dataset.labels[k].text[int(block[k][first_row])] for k in keys.by}
        period = spec.get_saved_period(labels) if spec.get_saved_period else None
        period = period or inferred.get_record(timed.groups[indices[0]])
        ranks, series = timed.ranks[indices], timed.series[indices]
        is_last: Array = np.append(series[1:] != series[:-1], True)
        last_ranks: Array = ranks[is_last]
        last = scale.axis[last_ranks]
        later = None
        if scale.kind == "count":
            length = period.length if period and period.unit == "number" else scale.unit_length
            length = int(length) if last.dtype.kind == "i" else length
            later = last[:, None] + np.arange(1, horizon + 1) * length
        elif scale.kind == "date" and period:
            later = continue_dates(scale.axis[np.unique(ranks)], last, period, horizon)
        if later is None:
            raise error
        parts.append(later.ravel())
    distinct, inverse = np.unique(np.concatenate(parts), return_inverse=True)
    examples = np.full(len(scale.axis), -1)  # a row for each time
    examples[timed.ranks] = rows
    example_rows: Array = examples[examples >= 0]
    known = [dataset.labels[key].text.gather(block[key][example_rows]) for key in keys.time]
    columns = _format_times(
        distinct, known, scale.take(np.flatnonzero(examples >= 0)), spec.date_format
    )
    if columns is None:
        raise error
    return {k.name: pl.Series(c).gather(inverse) for k, c in zip(keys.time, columns, strict=True)}


def _format_times(
    times: Array, known: list[pl.Series], scale: TimeScale, date_format: str | None
) -> list[list[str]] | None:
    """The labels of `times` in each time column. `known` are those of the times of `scale`."""
    if len(known) == 2:
        per_year = round(1 / scale.unit_length)
        years, periods = np.divmod(np.rint(times * per_year).astype(int), per_year)
        spellings = dict(zip((scale.order % per_year).tolist(), known[1], strict=True))
        return [
            [format_like(known[0][-1], year) for year in years.tolist()],
            [spellings.get(p) or format_like(known[1][-1], p + 1) for p in periods.tolist()],
        ]
    if scale.kind == "count":
        numbers = known[0].str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if numbers.has_nulls():  # the file states the periods, and the labels are dates
            steps = np.diff(scale.order)
            scale, last = parse_time_scale(known[0], "", date_format), scale.order[-1]
            if scale.kind != "date":  # fiscal years
                return None
            months = scale.axis.astype("datetime64[M]")
            ratios = np.unique(np.diff(months).astype(int) / steps)
            if len(ratios) != 1 or ratios[0] < 1:
                return None
            times = (months[-1] + ((times - last) * ratios[0]).astype("timedelta64[M]")).astype(
                scale.axis.dtype
            )
        else:
            digits = (
                known[0].str.extract(r"[.,](\d+)$").str.len_chars().fill_null(0).to_numpy().max()
            )
            mark = "," if known[0].str.contains(",").any() else "."
            spelled = (f"{t:.{digits}f}" if digits else str(round(t)) for t in times.tolist())
            return [[label.replace(".", mark) for label in spelled]]
    recent = slice(-_SPELLING_SAMPLE_SIZE, None)
    if times.max() >= np.datetime64("3000"):
        return None
    # Future changes of the clock are not known, so the last offset from UTC continues.
    examples = strip_time_zones(known[0][recent], "")
    zone = known[0][-1].removeprefix(examples[-1])
    format_date = infer_date_formatter(examples.to_list(), scale.axis[recent].tolist())
    if format_date is None:
        return None
    labels = [format_date(time) + zone for time in times.tolist()]
    parsed = parse_time_scale(pl.concat([known[0], pl.Series(labels)]), "", date_format)
    return [labels] if np.array_equal(parsed.axis[-len(labels) :], times) else None


def _append_rows(
    dataset: Dataset, spec: IndexSpec, sources: Array, times: dict[str, pl.Series]
) -> pl.DataFrame:
    """New rows take the group and unit of the rows `sources`; their other columns are missing."""
    series_keys = [key for key in spec.sort_keys.keys if key.name not in times]
    block, names = dataset.get_sample().read_all(), {key.name for key in series_keys}
    text = {key.name: dataset.labels[key].text.gather(block[key][sources]) for key in series_keys}
    for key, column in list(dataset.columns.items()):
        values = column.read_all()
        if key.name in times:
            added = _encode_times(dataset, key, times[key.name])
        elif key.name in names:
            added = values[sources]
        else:
            missing = 1 if key == _IS_PERIOD else np.nan if values.dtype.kind == "f" else -1
            added = np.full(len(sources), missing, values.dtype)
        dataset.set_column(key, np.concatenate([values, added]))
    dataset.locations.add_rows(len(sources), "appended row", 1, None)
    # The first column keeps the height where a series has no keys.
    return pl.DataFrame({"\0row": sources} | text | times)


def _encode_times(dataset: Dataset, key: ColumnKey, text: pl.Series) -> Array:
    """The values of the column `key` for the times `text`. Its labels gain the new ones."""
    if (labels := dataset.labels.get(key)) is None:
        return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    new = text.filter(~text.is_in(labels.text.implode())).unique(maintain_order=True)
    extended, numbers = pl.concat([labels.text, new]), labels.numbers
    if numbers is not None:
        numbers = np.append(numbers, new.cast(pl.Float64, strict=False).to_numpy())
    periods = labels.periods
    if periods is not None:  # they are linear in the month
        months = parse_time_scale(extended, key.name, None).axis.astype("datetime64[M]").astype(int)
        periods = np.rint(np.polyval(np.polyfit(months[: len(periods)], periods, 1), months))
    dataset.labels[key] = replace(labels, text=extended, numbers=numbers, periods=periods)
    return text.replace_strict(extended, range(len(extended)), return_dtype=pl.Int32).to_numpy()
