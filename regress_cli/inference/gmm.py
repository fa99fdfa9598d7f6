"""Two-step efficient GMM and its test of overidentification. Hansen (1982).

The instruments split into the first-stage fitted values, whose moments 2SLS sets to zero, and the
surplus, whose moments do not depend on the coefficients. Only the covariance of the surplus is
inverted, so a dummy for one row or one cluster does no harm.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.cluster import Clustered
from regress_cli.covariance.sandwich import compute_matrix_root
from regress_cli.covariance.scores import CovarianceSpec
from regress_cli.errors import ModelError
from regress_cli.inference.residuals import compute_covariance
from regress_cli.inference.wald import make_chi2_test
from regress_cli.linalg.constraints import compute_quadratic_form
from regress_cli.linalg.qr import invert_upper
from regress_cli.schema import Test
from regress_cli.solvers.least_squares import LeastSquaresFit

_MIN_VARIANCE_RATIO = 1e-20  # relative to the classical variance; less is rounding error


class _SurplusMoments(Struct, frozen=True):
    """`projection` (width, s) gives the orthonormal basis of the moments `values` (s,)."""

    projection: Array
    values: Array
    covariance: Array  # (s, s)
    cross_covariance: Array  # (s, r), with the moments of the fit's own basis, if requested
    statistic: float  # Hansen's J; NaN where `covariance` is singular


def _compute_surplus_moments(
    fit: LeastSquaresFit, spec: CovarianceSpec, with_cross_covariance: bool
) -> _SurplusMoments:
    assert fit.instrument_projection is not None
    factor, size = fit.r_factor.matrix, fit.bread.shape[1]
    fitted_basis = (factor @ fit.instrument_projection).T @ (factor @ fit.projection)
    surplus = fit.instrument_projection @ np.linalg.qr(fitted_basis, mode="complete")[0][:, size:]
    projection = np.hstack([surplus, fit.projection]) if with_cross_covariance else surplus
    # These scores belong to no coefficient, so no small-sample adjustment of clusters applies.
    moment_fit = replace(fit, projection=projection, bread=np.zeros((0, projection.shape[1])))
    estimator = Clustered if "cluster" in spec.options else spec.estimator
    plain_spec = CovarianceSpec(estimator, {**spec.options, "is_default": False})
    summary = compute_covariance(moment_fit, plain_spec)
    meat, count = summary.covariance.meat, surplus.shape[1]
    covariance, cross_covariance = np.hsplit(meat.matrix[:count] / meat.factor, [count])
    values = (factor @ surplus).T @ (factor @ fit.contrast)
    has_few_clusters = (meat.max_constraints or np.inf) + 1 < count + size
    statistic = np.nan
    if (
        not has_few_clusters
        and covariance.diagonal().min() > _MIN_VARIANCE_RATIO * summary.variance
    ):
        root = compute_matrix_root(covariance)
        statistic = compute_quadratic_form(values[None], root[None]).item()
    return _SurplusMoments(surplus, values, covariance, cross_covariance, statistic)


def run_hansen_test(fit: LeastSquaresFit, spec: CovarianceSpec) -> Test:
    """The minimized GMM criterion, weighted by the residuals of the 2SLS `fit`."""
    moments = _compute_surplus_moments(fit, spec, False)
    return make_chi2_test(moments.statistic, len(moments.values))


def solve_gmm(fit: LeastSquaresFit, spec: CovarianceSpec) -> LeastSquaresFit:
    """The second step after the 2SLS `fit`, under that fit's restrictions.

    The result is the exactly identified fit on the optimal combinations of the instruments.
    """
    assert fit.instrument_projection is not None
    is_exact = np.sqrt(fit.compute_rss()) <= fit.residual_tolerance
    is_exactly_identified = fit.instrument_projection.shape[1] == fit.bread.shape[1]
    if is_exact or is_exactly_identified or spec.name == "classical":
        return fit
    moments = _compute_surplus_moments(fit, spec, True)
    if np.isnan(moments.statistic):
        raise ModelError(
            "GMM has no weight matrix: the moments' covariance is singular, as with fewer clusters "
            "or periods than instruments and exogenous terms; use --estimator 2sls or liml"
        )
    slopes = np.linalg.solve(moments.covariance, moments.cross_covariance)
    optimal = fit.projection - moments.projection @ slopes
    upper = np.linalg.qr(fit.r_factor.matrix @ optimal)[1]
    projection = optimal @ invert_upper(upper)
    return replace(
        fit,
        coefficients=fit.coefficients - fit.bread @ (moments.values @ slopes),
        bread=fit.bread @ upper.T,
        projection=projection,
        instrument_projection=projection,
    )
