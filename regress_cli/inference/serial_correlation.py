"""Tests for dependence over time in one series of residuals. No lag spans a gap."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.data.periods import find_lagged_rows
from regress_cli.inference.wald import UNDEFINED_TEST, make_chi2_test
from regress_cli.schema import Test

LJUNG_BOX_LAGS = 10


def _select_lag_pairs(values: Array, periods: Array, lag: int) -> tuple[Array, Array]:
    indices = find_lagged_rows(np.zeros(len(periods), np.int8), periods, lag)
    return values[indices >= 0], values[indices[indices >= 0]]


def run_ljung_box_test(residuals: Array, periods: Array, ar_term_count: int) -> Test:
    """Ljung and Box (1978), for `residuals` (n,) at increasing `periods` (n,).

    Each lag's pair count replaces n - lag, which it equals in a series without gaps.
    """
    centered, row_count = residuals - residuals.mean(), len(residuals)
    pairs = [_select_lag_pairs(centered, periods, lag + 1) for lag in range(LJUNG_BOX_LAGS)]
    terms = [(current @ lagged) ** 2 / len(current) for current, lagged in pairs if len(current)]
    df, total_squares = len(terms) - ar_term_count, centered @ centered
    if row_count <= LJUNG_BOX_LAGS or df < 1 or total_squares <= 1e-24 * (residuals @ residuals):
        return UNDEFINED_TEST
    return make_chi2_test(row_count * (row_count + 2) * sum(terms) / total_squares**2, df)


def run_arch_test(residuals: Array, periods: Array) -> Test:
    """Engle's (1982) n R² of the squared `residuals` (n,) on their first lag."""
    pairs = np.array(_select_lag_pairs(np.square(residuals), periods, 1))
    pair_count = pairs.shape[1]
    if pair_count < 3 or (pairs.std(axis=1) <= 1e-10 * pairs.mean(axis=1)).any():
        return UNDEFINED_TEST
    return make_chi2_test(pair_count * np.corrcoef(pairs)[0, 1] ** 2, 1)
