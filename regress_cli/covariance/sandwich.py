"""The sandwich in which every covariance ends."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.scores import CovarianceSpec, DegreesOfFreedom, Meat
from regress_cli.linalg.qr import compute_norms

# A standard error this small beside the classical one is the rounding error of an exact zero.
MIN_ERROR_RATIO = 1e-10
# The share of a coefficient that may lie along a direction of unknown variance.
MAX_UNKNOWN_SHARE = 1e-7
_ZERO_EIGENVALUE = 1e-13
_ROUNDING_MARGIN = 300


class Reference(Struct, frozen=True):
    """The distribution of Wald statistics: F with `df`, or chi-squared if that is None.

    `compute_df`, if given, has the degrees of freedom of each set of contrasts (q, k).
    """

    df: float | None
    max_constraints: int | None = None
    compute_df: Callable[[Array], float] | None = None


class CoefficientCovariance(Struct, frozen=True):
    """The covariance is root @ root.T, for `root` (k, r). A row of NaN has no standard error."""

    name: str
    root: Array
    meat: Meat
    bread: Array

    @property
    def reference(self) -> Reference:
        meat = self.meat
        if (compute_df := meat.compute_df) is None:
            return Reference(None if meat.df == np.inf else meat.df, meat.max_constraints)
        return Reference(meat.df, meat.max_constraints, lambda c: compute_df(c @ self.bread))

    def compute_coefficient_dfs(self) -> Array | None:
        """(k,), or None if every coefficient has `meat.df`."""
        if (compute_df := self.meat.compute_df) is None:
            return None
        has_error = np.isfinite(self.root).all(axis=1) & self.bread.any(axis=1)
        pairs = zip(self.bread, has_error, strict=True)
        return np.array([compute_df(row[None]) if is_known else np.nan for row, is_known in pairs])


def create_covariance_estimator(
    spec: CovarianceSpec, degrees: DegreesOfFreedom, size: int
) -> CovarianceEstimator:
    return spec.estimator(spec.options, degrees, size)


def compute_matrix_root(matrices: Array) -> Array:
    """Roots (..., k, r) of semidefinite matrices (..., k, k); r is the highest rank among them."""
    scales = np.sqrt(np.maximum(np.diagonal(matrices, axis1=-2, axis2=-1), 0))[..., None]
    if not np.isfinite(matrices).all():
        return np.full(scales.shape, np.nan)
    if np.count_nonzero(matrices) == np.count_nonzero(scales):
        return np.asarray(scales * np.eye(matrices.shape[-1]))
    divisors = np.where(scales > 0, scales, 1)
    values, vectors = np.linalg.eigh(matrices / divisors / divisors.mT)
    values[values <= _ZERO_EIGENVALUE * values[..., -1:]] = 0
    rank = max(int(np.count_nonzero(values, axis=-1).max()), 1)
    return np.asarray((scales * vectors * np.sqrt(values)[..., None, :])[..., -rank:])


def find_unknown_coefficients(bread: Array, directions: Array) -> Array:
    """Which coefficients (k,) move along `directions` (r, m) of the basis."""
    return compute_norms((bread @ directions).T) > MAX_UNKNOWN_SHARE * compute_norms(bread.T)


def build_sandwich(
    name: str, bread: Array, meat: Meat, score_scale: float, basis_errors: Array | float = 0.0
) -> CoefficientCovariance:
    """bread (k, r) @ meat @ bread.T, less the coefficients whose variance is unknown.

    `score_scale` is the classical standard deviation of a score, and `basis_errors` (r,) bound
    the rounding error in each vector of the scores' basis.
    """
    root = bread @ compute_matrix_root(meat.matrix)
    sizes = compute_norms(bread.T)
    floor = np.maximum(MIN_ERROR_RATIO, _ROUNDING_MARGIN * basis_errors)
    # Relative to each row's size, so that no square underflows; a fixed coefficient gives NaN.
    is_unknown = compute_norms(root.T / sizes) < score_scale * compute_norms(
        (bread * floor).T / sizes
    )
    if meat.unknown_directions is not None:
        is_unknown |= find_unknown_coefficients(bread, meat.unknown_directions)
    root[is_unknown] = np.nan
    name = meat.replacement.name if meat.replacement else name
    return CoefficientCovariance(name, root, meat, bread)
