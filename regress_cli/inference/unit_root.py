"""The augmented Dickey-Fuller and Engle-Granger tests, with MacKinnon's p-values."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.data.periods import compute_ticks
from regress_cli.data.sample import PERIOD
from regress_cli.inference.wald import UNDEFINED_TEST
from regress_cli.linalg.qr import find_independent_columns, merge_factors, triangularize
from regress_cli.schema import Test
from regress_cli.solvers.least_squares import solve_least_squares
from regress_cli.solvers.problem import LeastSquaresProblem, compute_r_factor

_BLOCK_ROWS = 2**13
# MacKinnon (1994), with a constant and 1 to 6 variables: the statistic's minimum, breakpoint and
# maximum, then the polynomials for the p-value's normal quantile below and above the breakpoint.
_CONSTANT_SURFACES = (
    (-18.83, -1.61, 2.74, (2.1659, 1.4412, 0.038269), (1.7339, 0.93202, -0.12745, -0.010368)),
    (-18.86, -2.62, 0.92, (2.92, 1.5012, 0.039796), (2.1945, 0.64695, -0.29198, -0.042377)),
    (-23.48, -3.13, 0.55, (3.4699, 1.4856, 0.03164), (2.5893, 0.45168, -0.36529, -0.050074)),
    (-28.07, -3.47, 0.61, (3.9673, 1.4777, 0.026315), (3.0387, 0.45452, -0.33666, -0.041921)),
    (-25.96, -3.78, 0.79, (4.5509, 1.5338, 0.029545), (3.5049, 0.52098, -0.29158, -0.033468)),
    (-23.27, -3.93, 1.0, (5.1399, 1.6036, 0.034445), (3.9489, 0.58933, -0.25359, -0.02721)),
)
_TREND_SURFACES = (
    (-16.18, -2.89, 0.7, (3.2512, 1.6047, 0.049588), (2.5261, 0.61654, -0.37956, -0.060285)),
    (-21.15, -3.19, 0.63, (3.6646, 1.5419, 0.036448), (2.85, 0.5272, -0.36622, -0.051695)),
    (-25.37, -3.5, 0.71, (4.0983, 1.5173, 0.029898), (3.221, 0.5255, -0.32685, -0.041501)),
    (-26.63, -3.65, 0.93, (4.5844, 1.5338, 0.028796), (3.652, 0.59758, -0.27483, -0.032081)),
    (-26.53, -3.8, 1.19, (5.0722, 1.5634, 0.029472), (4.0712, 0.66428, -0.23464, -0.02546)),
    (-26.18, -4.36, 1.42, (5.53, 1.5914, 0.030392), (4.4735, 0.71757, -0.20681, -0.021196)),
)
_NO_CONSTANT_SURFACES = (
    (-19.04, -1.04, math.inf, (0.6344, 1.2378, 0.032496), (0.4797, 0.93557, -0.06999, 0.033066)),
)
_RESPONSE_SURFACES = (_NO_CONSTANT_SURFACES, _CONSTANT_SURFACES, _TREND_SURFACES)
MAX_VARIABLE_COUNT = len(_CONSTANT_SURFACES)


class DickeyFuller(Struct, frozen=True):
    statistic: float
    lag_count: int
    row_count: int


def compute_mackinnon_p(
    statistic: float, variable_count: int = 1, deterministic_count: int = 1
) -> float:
    """The asymptotic p-value for up to MAX_VARIABLE_COUNT integrated series.

    MacKinnon (1994), "Approximate asymptotic distribution functions for unit-root and
    cointegration tests". `variable_count` is 1 for Dickey-Fuller. `deterministic_count` is 1 for a
    constant, 2 for a constant and a trend, and 0, with one variable only, for neither.
    """
    surfaces = _RESPONSE_SURFACES[deterministic_count]
    minimum, threshold, maximum, lower, upper = surfaces[variable_count - 1]
    if not minimum <= statistic <= maximum:
        return float(statistic > maximum)
    polynomial = lower if statistic <= threshold else upper
    quantile = sum(value * statistic**power for power, value in enumerate(polynomial))
    return math.erfc(-quantile / math.sqrt(2)) / 2


def compute_dickey_fuller(
    values: Array, periods: Array, has_constant: bool = True
) -> DickeyFuller | None:
    """Test finite `values` (n,) at increasing `periods` (n,). Said and Dickey (1984).

    AIC selects the lag count on a common sample, up to Schwert's (1989) bound. No difference or lag
    spans a gap in `periods`. Returns None for a series that is too short or is deterministic.
    """
    size, constant_count = len(values), int(has_constant)
    max_lag = min(math.ceil(12 * (size / 100) ** 0.25), size // 2 - constant_count - 1)
    if max_lag < 0:
        return None
    is_consecutive = np.diff(compute_ticks(np.zeros(size), periods, 1), prepend=-2) == 1
    indices = np.arange(size)
    history_lengths = indices - np.maximum.accumulate(np.where(is_consecutive, 0, indices))
    # Gaps may leave too few rows for the longest regression.
    while np.count_nonzero(history_lengths > max_lag) <= max_lag + constant_count + 1:
        if (max_lag := max_lag - 1) < 0:
            return None
    levels = values - values.mean() if has_constant else values
    differences = np.diff(values, prepend=np.nan)

    def factor_regression(lag_count: int) -> tuple[Array, int]:
        """The factor of the constant, the lagged level, the lagged differences and the response."""
        rows, lags = np.flatnonzero(history_lengths > lag_count), np.r_[1 : lag_count + 1, 0]
        blocks = (
            np.vstack(
                [
                    np.ones((constant_count, len(part))),
                    levels[part - 1],
                    differences[part - lags[:, None]],
                ]
            )
            for part in np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))
        )
        return merge_factors(map(triangularize, blocks)), len(rows)

    factor, row_count = factor_regression(max_lag)
    widths = np.arange(constant_count + 1, len(factor))
    residual_squares = np.cumsum(factor[::-1, -1] ** 2)[::-1][widths]
    criteria = row_count * np.log(residual_squares) + 2 * widths
    independent = find_independent_columns(factor[:, :-1])
    rank = np.count_nonzero(independent == np.arange(len(independent)))  # of the leading columns
    lag_count = int(np.where(widths <= rank, criteria, np.inf).argmin())
    factor, row_count = factor_regression(lag_count)
    if len(find_independent_columns(factor)) < len(factor):
        return None
    level_row = np.linalg.inv(factor[:-1, :-1])[constant_count]
    sigma = abs(factor[-1, -1]) / math.sqrt(row_count - len(level_row))
    statistic = level_row @ factor[:-1, -1] / (sigma * np.linalg.norm(level_row))
    return DickeyFuller(float(statistic), lag_count, row_count)


def run_engle_granger_test(
    problem: LeastSquaresProblem,
    deterministic_indices: Sequence[int],
    stochastic_indices: Sequence[int],
) -> Test:
    """Engle and Granger's (1987) test that the response and the regressors are not cointegrated.

    The indices are of `problem`'s variables; the deterministic ones are a constant and any trend.
    """
    indices = [*deterministic_indices, *stochastic_indices]
    fit = solve_least_squares(problem, compute_r_factor(problem), indices)
    if fit.df_resid < 1 or math.sqrt(fit.compute_rss()) <= fit.residual_tolerance:
        return UNDEFINED_TEST
    blocks = problem.sample.map_blocks(
        lambda block: fit.compute_residuals(problem.compute_rows(block)), problem.width
    )
    residuals, periods = np.concatenate(list(blocks)), problem.sample.read_all()[PERIOD]
    if (test := compute_dickey_fuller(residuals, periods, has_constant=False)) is None:
        return UNDEFINED_TEST
    variable_count = 1 + int(np.isin(fit.kept_indices, stochastic_indices).sum())
    p_value = compute_mackinnon_p(
        test.statistic, variable_count, min(len(deterministic_indices), 2)
    )
    return Test(test.statistic, p_value, "MacKinnon")
