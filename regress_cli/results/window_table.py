"""Rolling and expanding fits, as one long table and as traces over time."""

from collections import Counter
from collections.abc import Iterator
from itertools import batched, pairwise

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.data.sample import ROW, TIME, ColumnKey
from regress_cli.errors import format_count, format_list
from regress_cli.headers import make_names_unique
from regress_cli.inference.distributions import compute_critical_value
from regress_cli.models.forecasts import EVALUATION_COLUMNS, evaluate_forecasts
from regress_cli.models.rolling import WINDOW_STATISTICS, RollingFit
from regress_cli.results.plot_data import CoefficientTrace, ForecastTrace
from regress_cli.results.table_stream import TableStream
from regress_cli.schema import convert_to_number

_PART_ROWS = 2**16
_MAX_TRACES = 8


class WindowTable(Struct, frozen=True):
    fits: list[RollingFit]
    has_equations: bool  # whether several formulas were given, even if only one was fitted

    @property
    def row_count(self) -> int:
        return sum(len(fit.last_rows) for fit in self.fits)

    @property
    def has_forecasts(self) -> bool:
        return self.fits[0].forecasts is not None

    def list_warnings(self) -> Iterator[str]:
        blank_counts: Counter[str] = Counter()
        for fit in self.fits:
            names = fit.frame.design.regressor_names
            blank_counts += dict(zip(names, fit.blank_counts.tolist(), strict=True))
        if blank_counts:
            yield (
                f"{format_list(blank_counts)}: blank in up to {max(blank_counts.values()):,} of "
                f"{format_count(self.row_count, 'window')}, being constant or collinear there"
            )
        if exact_count := sum(fit.exact_count for fit in self.fits):
            yield (
                f"{format_count(exact_count, 'window')} of {self.row_count:,} fit exactly, in "
                "whole or in part, and have blank standard errors"
            )

    def open_stream(self, has_typed_dates: bool = False) -> TableStream:
        """With `has_typed_dates`, a --time column of dates is Date or Datetime, not its text."""
        keys = self.fits[0].frame.data.sort_keys
        terms = list(
            dict.fromkeys(n for fit in self.fits for n in fit.frame.design.regressor_names)
        )
        leading = [key.name for key in keys.keys] + ["row"] * (not keys.time)
        leading[len(keys.by) : len(keys.by)] = ["equation"] * self.has_equations
        headers = [*leading, *WINDOW_STATISTICS, *terms, *(f"se_{name}" for name in terms)]
        for number in range(1, len(self.fits[0].tests) // 2 + 1):
            headers += [f"test_{number}", f"test_{number}_p_value"]
        headers += ["forecast", "actual"] * self.has_forecasts
        dates = self._build_dates() if has_typed_dates else None
        parts = (
            self._build_part(fit, terms, dates, start, min(start + _PART_ROWS, len(fit.last_rows)))
            for fit in self.fits
            for start in range(0, len(fit.last_rows), _PART_ROWS)
        )
        count = max(_PART_ROWS * len(self.fits) // max(self.row_count, 1), 1)  # join short ones
        return TableStream(
            make_names_unique(headers), map(pl.concat, batched(parts, count, strict=False))
        )

    def open_evaluation(self) -> TableStream:
        """A row for each series of forecasts."""
        keys, rows = self.fits[0].frame.data.sort_keys, []
        series_keys = [key for key in keys.keys if key not in keys.time]
        headers = [key.name for key in series_keys] + ["equation"] * self.has_equations
        for fit, start, stop in self._list_series():
            assert fit.forecasts is not None
            labels = self._get_series_labels(fit, start)
            count, *numbers = evaluate_forecasts(fit.forecasts, slice(start, stop))
            rows.append([*labels, count, *map(convert_to_number, numbers)])
        dtypes = [*[pl.String] * len(headers), pl.Int64, *[pl.Float64] * len(numbers)]
        table = pl.DataFrame(rows, {str(i): dtype for i, dtype in enumerate(dtypes)}, orient="row")
        return TableStream(make_names_unique([*headers, *EVALUATION_COLUMNS]), [table])

    def _build_dates(self) -> pl.Series | None:
        """The date of each time code; None unless --time is one column of dates."""
        data = self.fits[0].frame.data
        scale = data.time_scale
        if len(data.sort_keys.time) != 1 or scale is None or scale.axis.dtype.kind != "M":
            return None
        instants = pl.Series(scale.order.astype("datetime64[us]"))
        return instants.dt.date() if (instants == instants.dt.truncate("1d")).all() else instants

    def _build_part(
        self, fit: RollingFit, terms: list[str], dates: pl.Series | None, start: int, stop: int
    ) -> pl.DataFrame:
        keys, rows = fit.frame.data.sort_keys, fit.last_rows.read_range(start, stop)
        columns = [
            dates.gather(fit.block[TIME][rows])
            if dates is not None and key in keys.time
            else _get_labels(fit, key, rows)
            for key in keys.keys
        ]
        if self.has_equations:
            columns.insert(len(keys.by), pl.repeat(fit.frame.formula.name, len(rows), eager=True))
        if not keys.time:
            columns.append(pl.Series(fit.block[ROW][rows] + 1))
        nobs, *numbers = (column.read_range(start, stop) for column in fit.statistics)
        absent = np.full(len(rows), np.nan)
        for estimates in (fit.coefficients, fit.standard_errors):
            by_term = dict(zip(fit.frame.design.regressor_names, estimates, strict=True))
            numbers += [
                by_term[t].read_range(start, stop) if t in by_term else absent for t in terms
            ]
        numbers += [column.read_range(start, stop) for column in fit.tests]
        numbers += list(fit.forecasts.values[:2, start:stop]) if fit.forecasts else []
        columns += [pl.Series(values, nan_to_null=True) for values in (nobs.astype(int), *numbers)]
        return pl.DataFrame({str(index): column for index, column in enumerate(columns)})

    def _list_series(self) -> list[tuple[RollingFit, int, int]]:
        """Each series, as a range of its fit's windows."""
        ranges = []
        for fit in self.fits:
            bounds = np.unique(np.searchsorted(fit.last_rows.read_all(), fit.bounds)).tolist()
            ranges += [(fit, start, stop) for start, stop in pairwise(bounds)]
        return ranges

    def _get_series_labels(self, fit: RollingFit, start: int) -> list[str]:
        keys, row = fit.frame.data.sort_keys, fit.last_rows.read_range(start, start + 1)
        labels = [_get_labels(fit, key, row)[0] for key in keys.keys if key not in keys.time]
        return labels + [fit.frame.formula.name] * self.has_equations

    def build_traces(self) -> tuple[list[CoefficientTrace], int]:
        """The first few series of windows, and the number of the others."""
        ranges = self._list_series()
        traces = [self._build_trace(*each) for each in ranges[:_MAX_TRACES]]
        return traces, len(ranges) - len(traces)

    def build_forecast_traces(self) -> tuple[list[ForecastTrace], int]:
        traces, omitted_count = self.build_traces()
        return [
            ForecastTrace(trace.label, trace.times, fit.forecasts.values[:, start:stop])
            for trace, (fit, start, stop) in zip(traces, self._list_series(), strict=False)
            if fit.forecasts
        ], omitted_count

    def _build_trace(self, fit: RollingFit, start: int, stop: int) -> CoefficientTrace:
        frame, rows = fit.frame, fit.last_rows.read_range(start, stop)
        label, scale = ", ".join(self._get_series_labels(fit, start)), frame.data.time_scale
        times = fit.block[ROW][rows] + 1 if scale is None else scale.axis[fit.block[TIME][rows]]
        estimates, errors = (
            np.array([column.read_range(start, stop) for column in columns])
            for columns in (fit.coefficients, fit.standard_errors)
        )
        margins = compute_critical_value(frame.spec.alpha, fit.df.read_range(start, stop)) * errors
        return CoefficientTrace(
            label, times, list(frame.design.regressor_names), estimates, margins
        )


def _get_labels(fit: RollingFit, key: ColumnKey, rows: Array) -> pl.Series:
    return fit.frame.data.dataset.labels[key].text.gather(fit.block[key][rows])
