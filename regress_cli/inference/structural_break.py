"""The sup-F test for one break, at an unknown time, in all the coefficients."""

import math
from collections.abc import Iterable

import numpy as np

from regress_cli.arrays import Array
from regress_cli.inference.distributions import compute_chi2_p

TRIMMING = 0.15
_CHUNK_CELLS = 2**18
_GRID_CELLS = 300
_RIDGE = 1e-12  # for a regressor that is zero on one side of the break, where its score is too
_TAIL_THRESHOLD = 1e-7  # below it, the smallest eigenvalue loses digits to rounding


def list_break_candidates(row_count: int, rank: int) -> range:
    """The admissible row counts of the first regime, as in strucchange's `Fstats`."""
    margin = max(math.floor(TRIMMING * row_count), rank + 1)
    return range(margin, row_count - margin + 1)


def compute_sup_f(
    blocks: Iterable[tuple[Array, Array]], candidates: range, rank: int
) -> tuple[float, int]:
    """The largest Wald statistic (Quandt, 1960), and the row count of its first regime.

    `blocks` yields an orthonormal basis (rank, n) of the regressors and the residuals (n,). With
    partial sums M of the basis's products and s of its scores, a break lowers the residual sum of
    squares by s'(M - M²)⁻¹s, so one pass suffices. The statistic is infinite for an exact fit.
    """
    products, scores = np.zeros((1, rank, rank)), np.zeros((1, rank))
    row_count, rss, best, step = 0, 0.0, (-math.inf, 0), max(_CHUNK_CELLS // rank**2, 1)
    for basis, residuals in blocks:
        rss += float(residuals @ residuals)
        for start in range(0, len(residuals), step):
            rows, errors = basis.T[start : start + step], residuals[start : start + step]
            row_products: Array = rows[:, :, None] * rows[:, None]
            row_scores: Array = rows * errors[:, None]
            products = products[-1] + row_products.cumsum(axis=0)
            scores = scores[-1] + row_scores.cumsum(axis=0)
            counts, row_count = row_count + 1 + np.arange(len(rows)), row_count + len(rows)
            mask = (counts >= candidates.start) & (counts < candidates.stop)
            if mask.any():
                matrices, vectors = products[mask], scores[mask]
                matrices = matrices - matrices @ matrices + _RIDGE * np.eye(rank)
                reductions = np.vecdot(
                    vectors, np.linalg.solve(matrices, vectors[..., None])[..., 0]
                )
                if reductions.max() > best[0]:
                    best = float(reductions.max()), int(counts[mask][reductions.argmax()])
    reduction, first_regime_rows = best
    if rss - reduction <= 1e-9 * rss:
        return math.inf, first_regime_rows
    return reduction / (rss - reduction) * (row_count - 2 * rank), first_regime_rows


def compute_sup_f_p(statistic: float, df: int, trimming: float = TRIMMING) -> float:
    """The tail probability of Andrews's (1993) limit distribution, for `df` coefficients.

    After a change of time, the statistic is the maximum squared norm of a stationary
    Ornstein-Uhlenbeck process in `df` dimensions. Its first-passage probability comes from the
    eigenvalues of the norm's generator, discretized by finite volumes; the far tail comes from
    DeLong's (1981) expansion.
    """
    initial_p = float(compute_chi2_p(max(statistic, 0), df))
    if initial_p > 1 - 1e-9:
        return 1.0
    duration = 2 * math.log((1 - trimming) / trimming)
    log_scale = df / 2 * math.log(statistic / 2) - statistic / 2 - math.lgamma(df / 2)
    tail_p = math.exp(log_scale) * ((1 - df / statistic) * duration + 4 / statistic)
    if statistic > df and tail_p < _TAIL_THRESHOLD:
        return tail_p
    # The norm has negligible mass more than 6 below its mode.
    lower, upper = max(min(math.sqrt(df), math.sqrt(statistic)) - 6, 0), math.sqrt(statistic)
    grid = np.linspace(lower, upper, 2 * _GRID_CELLS + 1)[1:]
    log_density = (df - 1) * np.log(grid) - grid**2 / 2
    density = np.exp(log_density - log_density.max())
    masses, fluxes = density[::2], density[1::2] / (2 * ((upper - lower) / _GRID_CELLS) ** 2)
    fluxes[-1] *= 2  # the absorbing boundary is half a cell from the last center
    roots = np.sqrt(masses)
    generator = np.diag(fluxes + np.append(0, fluxes[:-1])) - np.diag(fluxes[:-1], -1)
    rates, vectors = np.linalg.eigh(generator / np.outer(roots, roots))
    passage_p = np.square(roots @ vectors) @ -np.expm1(-rates * duration) / masses.sum()
    return min(initial_p + (1 - initial_p) * float(passage_p), 1.0)
