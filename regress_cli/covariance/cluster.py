"""One-way and multiway clustering. Liang and Zeger (1986); Cameron, Gelbach and Miller (2011)."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

lazy import numpy as np

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.cluster_terms import CLUSTER, is_nested, validate_cluster_count
from regress_cli.declarations import Feature
lazy from regress_cli.arrays import Array, combine_codes
lazy from regress_cli.covariance.cluster_default import choose_default, keep_conventional
lazy from regress_cli.covariance.cluster_shares import (
    append_leverage,
    assess_clusters,
    is_evenly_spread,
)
lazy from regress_cli.covariance.scores import DegreesOfFreedom, Meat, Scores
lazy from regress_cli.linalg.group_sums import GroupSums, PartialSums, reduce_block

CANCELLED_SCORES = "the residuals cancel within the clusters or periods that it depends on"
_MAX_DIMENSIONS = 4

# For each subset of the dimensions: sums by cell, and the products of rows alone in their cell.
type _Summary = list[tuple[PartialSums | None, Array | float]]


def compute_cluster_factor(
    degrees: DegreesOfFreedom, cluster_count: int, clusterings: Sequence[Array]
) -> float:
    """G/(G-1) (n-1)/(n-k), as in fixest: effects nested in a cluster do not count in k."""
    nested = [e for e in degrees.effects if any(is_nested(e, codes) for codes in clusterings)]
    nested_count = degrees.source.count_nested_parameters(nested) if degrees.source else 0
    nobs, parameter_count = degrees.nobs, degrees.parameter_count - nested_count
    return cluster_count / (cluster_count - 1) * (nobs - 1) / (nobs - parameter_count)


class Clustered(CovarianceEstimator):
    name = "cluster"
    help = "Stata's clustered formula"
    options = (CLUSTER,)
    required_options = ("cluster",)
    supports = frozenset(Feature) - {Feature.WINDOWS}
    failure_reason = CANCELLED_SCORES

    @classmethod
    def find_conflicts(cls, options: Mapping[str, Any], features: set[Feature]) -> Iterator[str]:
        if len(options["cluster"]) > _MAX_DIMENSIONS:
            yield "--cluster takes four columns at most"
        if len(options["cluster"]) > 1 and Feature.BOOTSTRAP in features:
            yield "--bootstrap takes one --cluster column; give the one with the fewest clusters"
        if sum(len(term.keys) for term in options["cluster"]) > 1 and Feature.DASK in features:
            yield "--dask does not take --cluster by several columns; run it on one machine"

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        super().__init__(options, degrees, size)
        self._options = options
        self._readers = readers = [term.make_reader(degrees.sample) for term in options["cluster"]]
        self._subsets = [s for n in range(len(readers)) for s in combinations(readers, n + 1)]
        self._sums = [GroupSums() for _ in self._subsets]
        self._singleton_products = np.zeros((len(self._subsets), size, size))
        self._cell_codes: dict[int, Array] = {}
        block = degrees.sample.read_all() if len(readers) > 1 else None
        for index, subset in enumerate(self._subsets):
            if block is not None and len(subset) > 1:
                # Most cells of an intersection hold one row, and need no sum: their code is -1.
                codes = combine_codes([read_codes(block) for read_codes in subset])[0]
                is_shared = np.bincount(codes) > 1
                self._cell_codes[index] = np.where(is_shared, np.cumsum(is_shared) - 1, -1)[codes]

    def summarize_block(self, scores: Scores) -> _Summary:
        summary: _Summary = []
        values = append_leverage(scores)
        for index, subset in enumerate(self._subsets):
            if index not in self._cell_codes:
                summary.append((reduce_block(values, subset[0](scores.block)), 0.0))
                continue
            codes = self._cell_codes[index][scores.block.span]
            mask = codes >= 0
            sums = reduce_block(values[:, mask], codes[mask]) if mask.any() else None
            singletons = values[:-1, ~mask]
            summary.append((sums, singletons @ singletons.T))
        return summary

    def add_summary(self, summary: _Summary) -> None:
        for index, (sums, singleton_products) in enumerate(summary):
            self._singleton_products[index] += singleton_products
            if sums is not None:
                self._sums[index].add_partial_sums(sums)

    def compute_meat(self, rss: float) -> Meat:
        degrees, meat = self.degrees, self._compute_conventional_meat()
        max_share = max(float(s.get_sums()[-1].max()) for s in self._sums[: len(self._readers)])
        if not (degrees.source and degrees.source.has_regressors and rss):
            return meat
        if is_evenly_spread(max_share):
            return meat
        assessments = [assess_clusters(degrees.source, each, max_share) for each in self._readers]
        if self._options.get("is_default"):
            return choose_default(meat, assessments, self._options, degrees, rss)
        return keep_conventional(meat, assessments, rss / degrees.nobs)

    def _compute_conventional_meat(self) -> Meat:
        degrees, terms = self.degrees, self._options["cluster"]
        counts = {term.name: len(self._sums[i].get_codes()) for i, term in enumerate(terms)}
        for name, count in counts.items():
            validate_cluster_count(name, count)
        meat = np.zeros((self.size, self.size))
        for index, subset in enumerate(self._subsets):
            sums = self._sums[index].get_sums()[:-1]
            component = self._singleton_products[index] + (sums @ sums.T if sums.size else 0)
            meat += component if len(subset) % 2 else -component
        meat, warnings = _clip_eigenvalues(meat) if len(terms) > 1 else (meat, ())
        min_count, readers = min(counts.values()), self._readers if degrees.effects else []
        clusterings = [read_codes(degrees.sample.read_all()) for read_codes in readers]
        factor = compute_cluster_factor(degrees, min_count, clusterings)
        return Meat(
            factor * meat,
            min_count - 1,
            f"clustered by {' and '.join(counts)} (factor G/(G-1) (n-1)/(n-k)"
            + (", with the smallest G)" if len(counts) > 1 else ")"),
            factor,
            max_constraints=min_count - 1,
            clusters=counts,
            warnings=warnings,
        )


def _clip_eigenvalues(meat: Array) -> tuple[Array, tuple[str, ...]]:
    """The meat is in orthonormal coordinates, so the result does not depend on units."""
    values, vectors = np.linalg.eigh(meat)
    if not len(values) or values[0] >= -1e-12 * abs(values[-1]):
        return meat, ()
    warning = (
        "the multiway covariance had negative eigenvalues, which were set to zero; "
        "there may be too few clusters"
    )
    return (vectors * np.maximum(values, 0)) @ vectors.T, (warning,)
