"""How each coefficient's information is spread over clusters."""

import math

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import find_unknown_coefficients
from regress_cli.covariance.scores import Scores, ScoreSource
from regress_cli.data.sample import BlockFunction
from regress_cli.linalg.group_sums import GroupSums, PartialSums, reduce_block
from regress_cli.linalg.qr import factor_block, invert_upper, merge_factors

MIN_EFFECTIVE_CLUSTERS = 10
# A cluster has all of a direction that is its alone, less what crossing effects spread.
_MIN_EXCLUSIVE_SHARE = 0.3
_EXCLUSIVE_TOLERANCE = 1e-7
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class ClusterAssessment(Struct, frozen=True):
    """Along `unknown_directions` (r, m), the regressors vary within one cluster alone."""

    effective_counts: Array  # (k,)
    is_identified: Array  # (k,): whichever cluster is left out
    unknown_directions: Array

    @property
    def min_effective_count(self) -> float:
        """Among the coefficients that are identified and not fixed by a restriction."""
        return float(np.fmin.reduce(self.effective_counts[self.is_identified], initial=np.inf))


def append_leverage(scores: Scores) -> Array:
    """The scores (r, n), with a last row whose sum in a cluster bounds that cluster's shares."""
    values = np.empty((len(scores.basis) + 1, scores.block.row_count))
    np.multiply(scores.basis, scores.residuals, out=values[:-1])
    np.einsum("ij,ij->j", scores.basis, scores.basis, out=values[-1])
    return values


def is_evenly_spread(max_share: float) -> bool:
    """Whether every coefficient has enough effective clusters, with no need to assess them."""
    return max_share * MIN_EFFECTIVE_CLUSTERS < 1


def assess_clusters(
    source: ScoreSource, read_codes: BlockFunction, max_share: float = 1
) -> ClusterAssessment:
    """One pass. The effective count is 1 / sum(s²) over the clusters' shares s of the partialled
    regressor's sum of squares (Carter, Schnepel and Steigerwald, 2017). `max_share` bounds them.
    """
    contrasts, sums = source.bread / np.abs(source.bread).max(axis=1, keepdims=True), GroupSums()

    def summarize_block(scores: Scores) -> tuple[PartialSums, Array | None]:
        codes = read_codes(scores.block)
        squares = reduce_block(np.square(contrasts @ scores.basis), codes)
        if max_share < _MIN_EXCLUSIVE_SHARE or not scores.compute_raw_regressors:
            return squares, None
        regressors = scores.compute_raw_regressors()
        marked = regressors * (codes * _GOLDEN_RATIO % 1)
        return squares, factor_block(np.vstack([regressors, marked]))

    factor = None
    for squares, part in source.map_scores(summarize_block):
        sums.add_partial_sums(squares)
        factor = part if factor is None or part is None else merge_factors([factor, part])
    directions = (
        np.zeros((contrasts.shape[1], 0)) if factor is None else _find_exclusive_directions(factor)
    )
    shares = sums.get_sums() / sums.get_sums().sum(axis=1, keepdims=True)
    is_identified = ~find_unknown_coefficients(source.bread, directions)
    return ClusterAssessment(1 / np.square(shares).sum(axis=1), is_identified, directions)


def _find_exclusive_directions(factor: Array) -> Array:
    """`factor` is the R of [X, DX], where D multiplies each cluster by a distinct number.

    Xv is zero outside one cluster exactly when it is an eigenvector of D. This needs no matrix for
    each cluster, so its cost does not depend on their number.
    """
    size = len(factor) // 2
    to_basis = invert_upper(factor[:size, :size])
    marked = factor[:, size:] @ to_basis
    values, vectors = np.linalg.eigh(marked[:size])
    errors = marked @ vectors
    errors[:size] -= vectors * values
    is_exclusive = np.linalg.vector_norm(errors, axis=0) < _EXCLUSIVE_TOLERANCE
    return np.linalg.qr(to_basis @ vectors[:, is_exclusive])[0]
