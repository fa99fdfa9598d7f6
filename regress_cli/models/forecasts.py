"""Out-of-sample forecasts from rolling fits, and their evaluation."""

import math

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.covariance.hac import choose_lags, compute_bartlett_meat, compute_fixed_b_terms
from regress_cli.data.periods import compute_ticks
from regress_cli.data.sample import PERIOD, Block
from regress_cli.data.time_index import get_series_codes
from regress_cli.inference.distributions import compute_two_sided_p
from regress_cli.models.frame import ModelFrame

EVALUATION_COLUMNS = ("nobs", "rmse", "mae", "oos_r2", "clark_west", "clark_west_p_value")


class Forecasts(Struct, frozen=True):
    """`values` (3, B) are each window's last row's forecast, actual value and benchmark."""

    values: Array
    ticks: Array  # (B,), on a time axis that keeps the series apart
    horizon: int


def compute_forecasts(
    frame: ModelFrame, block: Block, rows: Array, coefficients: Array, means: Array, horizon: int
) -> Forecasts:
    """From the latest of the windows that end at `rows` (B,) `horizon` or more periods earlier.

    `coefficients` are (k, B), and `means` (B,) are the responses' means in the windows.
    """
    series = get_series_codes(block)[rows]
    ticks = compute_ticks(series, block[PERIOD][rows], max(horizon, len(rows)))
    sources = ticks.searchsorted(ticks - horizon, "right") - 1
    is_known = (sources >= 0) & (series[sources] == series)
    variables = frame.build_problem().gather_rows()
    forecasts = np.zeros(len(rows))
    for regressor, estimates in zip(variables, coefficients, strict=False):
        values = regressor.take(rows)  # a term that the window omitted matters only if nonzero
        forecasts += np.where(values == 0, 0, values * estimates.take(sources))
    forecasts[~is_known] = np.nan
    return Forecasts(np.array([forecasts, variables[-1, rows], means[sources]]), ticks, horizon)


def evaluate_forecasts(forecasts: Forecasts, windows: slice) -> list[float]:
    """The EVALUATION_COLUMNS of one series. Campbell and Thompson (2008); Clark and West (2007)."""
    is_known = ~np.isnan(forecasts.values[0, windows])
    forecast, actual, benchmark = forecasts.values[:, windows][:, is_known]
    if not (count := len(forecast)):
        return [0, *[math.nan] * (len(EVALUATION_COLUMNS) - 1)]
    errors, benchmark_errors = actual - forecast, actual - benchmark
    squares = errors @ errors
    # The loss differential, less the noise of estimating coefficients that are truly zero.
    differences = 2 * benchmark_errors * (forecast - benchmark)
    deviations, df = differences - differences.mean(), None
    long_run_squares = deviations @ deviations
    if forecasts.horizon > 1:  # the errors overlap
        lags = choose_lags({"overlap": forecasts.horizon}, count)
        factor, df = compute_fixed_b_terms((lags + 1) / count)
        ticks = forecasts.ticks[windows][is_known]
        long_run_squares = factor * compute_bartlett_meat(deviations[None], ticks, lags)[0, 0]
    statistic = differences.mean() / np.sqrt(long_run_squares / (count * (count - 1)))
    tail = float(compute_two_sided_p(statistic, df)) / 2
    r_squared = 1 - squares / (benchmark_errors @ benchmark_errors)
    accuracy = (math.sqrt(squares / count), np.abs(errors).mean(), r_squared)
    return [count, *accuracy, statistic, tail if statistic > 0 else 1 - tail]
