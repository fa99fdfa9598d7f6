"""The confidence set that covers however weak the instruments are. Anderson and Rubin (1949).

It holds each b for which the excluded instruments are jointly insignificant in the regression of
y - b x on all instruments. Their coefficients g are linear in b and their covariance V is
quadratic, so three regressions determine both. The bounds are the real roots of det(cV - gg'),
for the critical value c: a quadratic eigenvalue problem, which needs no grid.
"""

import math
from itertools import pairwise

import numpy as np
lazy from scipy import special

from regress_cli.arrays import Array
from regress_cli.covariance.scores import CovarianceSpec
from regress_cli.inference.auxiliary import AuxiliaryFit, fit_auxiliary, solve_auxiliary
from regress_cli.linalg.qr import invert_upper, triangularize
from regress_cli.schema import Interval, convert_to_number
from regress_cli.solvers.least_squares import LeastSquaresFit


def compute_anderson_rubin_set(
    fit: LeastSquaresFit,
    index: int,
    first_stage: AuxiliaryFit,
    spec: CovarianceSpec,
    alpha: float,
) -> list[Interval] | None:
    """The intervals for the instrumented variable `index`; None if the test does not exist.

    `first_stage` must have an F statistic. A bound is None where the set is unbounded.
    """
    assert fit.instrument_indices is not None and first_stage.reference.df is not None
    identity, stage = np.eye(fit.problem.width), first_stage.solution
    instruments, regressor = identity[fit.instrument_indices], identity[index]
    is_excluded = ~np.isin(fit.instrument_indices[stage.kept_indices], fit.kept_indices)
    # In t = (b - center) / scale, the residuals' two parts are orthogonal and of equal norm.
    residual_fit = solve_auxiliary(fit, np.vstack([instruments, regressor, identity[-1]]))
    center = float(residual_fit.coefficients[-1])
    scale = math.sqrt(residual_fit.compute_rss() / stage.compute_rss())
    at_zero, at_one = (
        fit_auxiliary(fit, np.vstack([instruments, identity[-1] - value * regressor]), spec)
        for value in (center, center + scale)
    )
    whitening = invert_upper(triangularize(stage.bread[is_excluded])).T
    whitening /= math.sqrt(residual_fit.compute_rss()) or 1
    roots = [whitening @ each.root[is_excluded] for each in (at_zero, at_one, first_stage)]
    if not all(np.isfinite(root).all() for root in roots):
        return None
    constant, total, quadratic = (root @ root.T for root in (*roots[:2], scale * roots[2]))
    count = len(whitening)
    intervals = solve_wald_inequality(
        whitening @ at_zero.solution.coefficients[is_excluded],
        -scale * whitening @ stage.coefficients[is_excluded],
        np.array([constant, total - constant - quadratic, quadratic]),
        count * float(special.fdtri(count, first_stage.reference.df, 1 - alpha)),
    )
    return [
        (convert_to_number(center + scale * low), convert_to_number(center + scale * high))
        for low, high in intervals
    ]


def solve_wald_inequality(
    intercept: Array, slope: Array, covariances: Array, critical_value: float
) -> list[tuple[float, float]]:
    """The intervals of t where g' V^-1 g <= `critical_value`, in increasing order.

    g (q,) is `intercept` + t `slope`, and `covariances` (3, q, q) multiply 1, t and t² in V.
    """
    cross, count = np.outer(intercept, slope), len(slope)
    products = [np.outer(intercept, intercept), cross + cross.T, np.outer(slope, slope)]
    constant, linear, quadratic = critical_value * covariances - np.array(products)
    companion = np.eye(2 * count, k=count)
    companion[count:] = -np.linalg.solve(quadratic, np.hstack([constant, linear]))
    # The real parts of complex roots only split an interval, whose pieces are merged below.
    bounds = np.unique(np.linalg.eigvals(companion).real).tolist()
    margin = 1 + max(map(abs, bounds))
    intervals: list[tuple[float, float]] = []
    for low, high in pairwise([-math.inf, *bounds, math.inf]):
        point = (max(low, -2 * margin) + min(high, 2 * margin)) / 2
        if np.linalg.eigvalsh(constant + point * linear + point**2 * quadratic)[0] >= 0:
            is_adjacent = intervals and intervals[-1][1] == low
            intervals.append((intervals.pop()[0] if is_adjacent else low, high))
    return intervals
