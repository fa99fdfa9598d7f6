"""Per-row statistics: fitted values, residuals and influence."""

from collections.abc import Callable

import numpy as np

from regress_cli.arrays import Array
from regress_cli.covariance.scores import FULL_LEVERAGE
from regress_cli.data.sample import ROW, Block, BlockFunction
from regress_cli.inference.residuals import compute_scores
from regress_cli.solvers.least_squares import LeastSquaresFit

ROW_STATISTICS = ("fitted", "residual", "leverage", "cooks_d", "weight")


def make_row_statistics(
    fit: LeastSquaresFit,
    response: BlockFunction | None,
    statistic_count: int,
    mean: BlockFunction | None = None,
) -> Callable[[Block], tuple[Array, Array]]:
    """A function from a block to its input row indices (n,) and ROW_STATISTICS (count, n).

    Fitted values and residuals are in the response's units, absorbed effects included. Leverage and
    Cook's distance (Cook, 1977) are those of the whitened model, or of the last step of a
    nonlinear one, whose fitted values are `mean`.
    """
    problem, rss = fit.problem, fit.compute_rss()
    variance = rss / fit.df_resid if np.sqrt(rss) > fit.residual_tolerance else np.nan
    variance = 1 if mean else variance

    def compute_statistics(block: Block) -> tuple[Array, Array]:
        values, raw_rows = (
            np.full((statistic_count, block.row_count), np.nan),
            problem.raw_rows(block),
        )
        values[1] = fit.compute_residuals(raw_rows)
        # y - e includes the absorbed effects, and keeps the precision of refined residuals.
        values[0] = response(block) - values[1] if response else fit.compute_fitted(raw_rows)
        weights = problem.weights.compute_total(block)
        if statistic_count > 2 and fit.has_leverage:
            is_untransformed = weights is None and problem.whitened_rows is None
            rows = raw_rows if is_untransformed else problem.compute_rows(block)
            residuals = values[1] if is_untransformed else fit.compute_residuals(rows)
            scores = compute_scores(fit, block, rows, residuals)
            leverage = values[2] = np.minimum(scores.leverage, 1)
            squares = np.square(residuals) / (1 if scores.frequency is None else scores.frequency)
            divisor = fit.parameter_count * variance * np.square(1 - leverage)
            values[3] = np.where(leverage < FULL_LEVERAGE, squares * leverage / divisor, np.nan)
        if statistic_count > 4:
            values[4] = weights
        if mean and response:
            values[0] = mean(block)
            values[1] = response(block) - values[0]
        return block[ROW], values

    return compute_statistics
