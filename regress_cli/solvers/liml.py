"""Limited-information maximum likelihood, as a correction to 2SLS. Anderson and Rubin (1949)."""

import numpy as np
from msgspec.structs import replace

from regress_cli.errors import ModelError
from regress_cli.linalg.qr import invert_upper
from regress_cli.solvers.least_squares import LeastSquaresFit

_MIN_EIGENVALUE = 1e-10  # of matrices whose eigenvalues are at most one


def solve_liml(fit: LeastSquaresFit, is_classical: bool) -> tuple[LeastSquaresFit, float]:
    """LIML and its kappa, from the R factor of the 2SLS `fit`, under that fit's restrictions.

    With A = X'(I - kappa M)X, the classical covariance is s² A^-1. The others put the meat of the
    first-stage fitted values between two A^-1, so the bread depends on `is_classical`.
    """
    assert fit.instrument_projection is not None
    factor, size = fit.r_factor.matrix, fit.bread.shape[1]
    instruments = factor @ fit.instrument_projection
    if instruments.shape[1] == size or np.sqrt(fit.compute_rss()) <= fit.residual_tolerance:
        return fit, 1.0
    to_regressors = np.eye(fit.problem.width)[:, fit.kept_indices] @ fit.bread
    residuals = factor @ fit.contrast
    basis = np.linalg.qr(np.column_stack([factor @ to_regressors, residuals]))[0]
    min_r_squared = float(np.linalg.svd(instruments.T @ basis, compute_uv=False)[-1]) ** 2
    excess = min_r_squared / max(1 - min_r_squared, _MIN_EIGENVALUE)  # kappa - 1
    to_stage_residuals = to_regressors - fit.projection
    stage_residuals = factor @ to_stage_residuals
    values, vectors = np.linalg.eigh(np.eye(size) - excess * stage_residuals.T @ stage_residuals)
    if min(values[0], 1 - min_r_squared) < _MIN_EIGENVALUE:
        raise ModelError(
            "LIML has no finite estimate: the instruments are irrelevant, or fit every variable "
            "exactly; use other instruments, or --estimator 2sls"
        )
    inverse = (vectors / values) @ vectors.T
    step = -excess * inverse @ (residuals @ stage_residuals)
    # LIML's residuals are orthogonal to (I - kappa M)X, which the jackknife therefore needs.
    to_k_class = fit.projection - excess * to_stage_residuals
    liml = replace(
        fit,
        coefficients=fit.coefficients + fit.bread @ step,
        bread=fit.bread @ ((vectors / np.sqrt(values)) @ vectors.T if is_classical else inverse),
        instrument_projection=to_k_class @ invert_upper(np.linalg.qr(factor @ to_k_class)[1]),
    )
    return liml, 1 + excess
