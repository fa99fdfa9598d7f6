"""Detection of a residual covariance that is singular, exactly or up to rounding of the data."""

from collections.abc import Sequence

import numpy as np

from regress_cli.arrays import Array
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError, format_list, quote_text
from regress_cli.solvers.least_squares import LeastSquaresFit

_SINGULAR_EIGENVALUE = 1e-9  # of the residual correlation matrix
_SMALL_EIGENVALUE = 0.05  # below this, the responses are tested for a constant sum
_MAX_DECIMALS = 9


def validate_residual_rank(
    fits: Sequence[LeastSquaresFit], names: Sequence[str], products: Array
) -> None:
    """Raise ModelError, naming the equations, if the residual `products` (m, m) are singular."""
    norms = np.sqrt(np.diagonal(products))
    for fit, name, norm in zip(fits, names, norms, strict=True):
        if norm <= fit.residual_tolerance:
            raise ModelError(
                f"the residual covariance is singular: {quote_text(name)} fits exactly; "
                "drop that equation"
            )
    correlations = products / norms / norms[:, None]
    try:  # far cheaper than eigenvalues, and nearly always enough
        np.linalg.cholesky(correlations - _SMALL_EIGENVALUE * np.eye(len(norms)))
        return
    except np.linalg.LinAlgError:
        eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    nobs = fits[0].r_factor.nobs
    if eigenvalues[0] < _SINGULAR_EIGENVALUE and len(names) > min(fit.df_resid for fit in fits):
        raise ModelError(
            f"the residual covariance is singular: {nobs:,} rows are too few for {len(names):,} "
            "equations; drop equations, or fit them one by one with ols"
        )
    weights = eigenvectors[:, 0] / norms
    signs = np.rint(weights / weights[np.abs(weights).argmax()])
    indices: list[int] = np.flatnonzero(signs).tolist()
    if eigenvalues[0] < _SINGULAR_EIGENVALUE:
        indices = np.flatnonzero(np.abs(eigenvectors[:, 0]) > 1e-3).tolist()
    elif not _has_constant_sum([fits[i] for i in indices], signs[indices]):
        return
    raise ModelError(
        f"the residual covariance is singular: {format_list(names[i] for i in indices)} "
        "add up to a constant, or repeat one another; drop one of these equations"
    )


def _has_constant_sum(fits: Sequence[LeastSquaresFit], signs: Array) -> bool:
    """Whether the signed sum of the responses varies no more than their rounding explains."""

    def summarize_block(block: Block) -> Array:
        responses = np.array([fit.problem.raw_rows(block)[-1] for fit in fits])
        decimals = np.full(len(fits), np.inf)
        for digits in range(_MAX_DECIMALS, -1, -1):
            decimals[(np.round(responses, digits) == responses).all(axis=1)] = digits
        series = np.vstack([responses, signs @ responses])
        return np.array([series.max(axis=1), -series.min(axis=1), np.append(decimals, 0)])

    width = sum(fit.problem.width for fit in fits)
    summaries = list(fits[0].problem.sample.map_blocks(summarize_block, width))
    maxima, negated_minima, decimals = np.max(summaries, axis=0)
    ranges = maxima + negated_minima
    rounding = float((10.0 ** -decimals[:-1]).sum()) * (1 + 1e-9)
    if (signs > 0).all():  # shares, perhaps rounded to significant digits or with a data error
        rounding = max(rounding, 1e-3 * abs(maxima[-1]))
    return bool(len(fits) > 1 and ranges[-1] <= min(rounding, ranges[:-1].max() / 5))
