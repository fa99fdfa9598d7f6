"""The degrees of freedom of CR2, for one contrast or several. Pustejovsky and Tipton (2018)."""

import numpy as np

from regress_cli import limits
from regress_cli.arrays import Array

_CHUNK_CELLS = 2**22


def compute_hotelling_df(kernel: Array, loadings: Array, squares: Array, contrasts: Array) -> float:
    """The Wishart degrees of freedom that match the total variance of the contrasts' covariance.

    For one contrast they are Satterthwaite's. In the terms of cr2.py, `kernel` (w, w) is K, and
    `loadings` (G, w, r) and `squares` (G, r, r) are V'AV and V'AAV in the columns of the
    regressors. `contrasts` are (q, r).
    """
    count, (cluster_count, width, _) = len(contrasts), loadings.shape
    operations = min(cluster_count, width * count) ** 2 * count**2 * width
    contrasts = np.linalg.qr(contrasts.T)[0]
    if count > 1 and operations > limits.MAX_DEFAULT_OPERATIONS // 10:
        # Too many to test exactly; their mean variance is what the statistic mostly depends on.
        dfs = [compute_hotelling_df(kernel, loadings, squares, c[None]) for c in contrasts.T]
        return max(count / sum(1 / df for df in dfs), count)
    vectors = loadings @ contrasts
    own_products = vectors.mT @ kernel @ vectors
    diagonal = contrasts.T @ squares @ contrasts + own_products
    values, rotation = np.linalg.eigh(diagonal.sum(axis=0))
    whitening = rotation / np.sqrt(values)
    vectors = vectors @ whitening
    total = _sum_moments(whitening.T @ diagonal @ whitening)
    total -= _sum_moments(whitening.T @ own_products @ whitening)
    if cluster_count > width * count:  # the sum over pairs depends only on the second moments
        vectors = np.linalg.qr(vectors.reshape(cluster_count, -1), "r").reshape(-1, width, count)
    right, step = kernel @ vectors, max(_CHUNK_CELLS // (len(vectors) * count**2), 1)
    for start in range(0, len(vectors), step):
        pairs = np.tensordot(vectors[start : start + step], right, (1, 1))
        total += _sum_moments(pairs.transpose(0, 2, 1, 3))
    return count * (count + 1) / total


def _sum_moments(matrices: Array) -> float:
    """The sum of tr(PP) + tr(P)² over the matrices P (..., q, q)."""
    traces = np.trace(matrices, axis1=-2, axis2=-1)
    return float((matrices * matrices.mT).sum() + np.square(traces).sum())
