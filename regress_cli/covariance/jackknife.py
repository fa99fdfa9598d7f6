"""CR3: the variance of the estimates that leave out one cluster at a time.

MacKinnon, Nielsen and Webb (2023).
"""

from collections.abc import Iterator, Mapping
from typing import Any

lazy import numpy as np

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.cluster_terms import CLUSTER, validate_cluster_count
from regress_cli.declarations import Feature
lazy from regress_cli.arrays import Array
lazy from regress_cli.covariance.cluster_products import BlockProducts, ClusterProducts
lazy from regress_cli.covariance.scores import FULL_LEVERAGE, DegreesOfFreedom, Meat, Scores

UNIDENTIFIED = "it is not identified once one of the clusters is left out"


class ClusterJackknife(CovarianceEstimator):
    """Leaving out cluster g moves the estimate by (I - Qg'Qg)^-1 times its score."""

    name = "cr3"
    help = "cluster jackknife"
    options = (CLUSTER,)
    required_options = ("cluster",)
    supports = frozenset(Feature) - {Feature.WINDOWS}
    failure_reason = UNIDENTIFIED

    @classmethod
    def find_conflicts(cls, options: Mapping[str, Any], features: set[Feature]) -> Iterator[str]:
        if len(options["cluster"]) > 1:
            yield "--cov cr2 and cr3 take one --cluster column; for several, use --cov cr1"

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        super().__init__(options, degrees, size)
        [self._term] = options["cluster"]
        self._has_instruments = bool(degrees.source and degrees.source.has_instruments)
        self._clusters = ClusterProducts(
            degrees,
            self._term.make_reader(degrees.sample),
            size,
            options.get("is_approximable", False),
            copies=1 + self._has_instruments,
        )
        validate_cluster_count(self._term.name, self._clusters.cluster_count)

    def summarize_block(self, scores: Scores) -> tuple[BlockProducts, int]:
        effects = self._clusters.compute_effects(scores.block)
        variables = [scores.basis, effects, scores.residuals]
        if scores.compute_instruments:
            instruments, regressors = scores.compute_instruments()
            variables = [regressors, effects, scores.residuals, instruments, effects]
        products = self._clusters.summarize_block(scores.block, np.vstack(variables))
        return products, self.size + len(effects)

    def add_summary(self, summary: tuple[BlockProducts, int]) -> None:
        self._clusters.add_summary(summary[0])
        self._width = summary[1]

    def compute_meat(self, rss: float) -> Meat:
        clusters, width, name = self._clusters, self._width, self._term.name
        meat, unknown_directions = np.zeros((width, width)), [np.zeros((0, width))]
        total, count = clusters.products.sum(axis=0), clusters.cluster_count
        for products in clusters.iter_chunks():
            if self._has_instruments:
                products = _project_on_instruments(total - products, width)
            shares, scores = products[:, :width, :width].copy(), products[:, :width, width:]
            # Only a cluster with much of the information can hold all of it in some direction.
            for index in np.flatnonzero(np.linalg.matrix_norm(shares) > 0.5):
                values, vectors = np.linalg.eigh(shares[index])
                exclusive = vectors[:, values >= FULL_LEVERAGE]
                shares[index] -= exclusive @ exclusive.T
                unknown_directions.append(exclusive.T)
            shifts = np.linalg.solve(np.eye(width) - shares, scores)[:, :, 0]
            meat += shifts.T @ shifts
        return Meat(
            (count - 1) / count * meat[: self.size, : self.size] / clusters.residual_share**2,
            count - 1,
            f"from the jackknife over {name} (CR3: factor (G-1)/G, centred on the estimate"
            f"{clusters.describe_approximation()})",
            unknown_directions=np.vstack(unknown_directions).T[: self.size],
            max_constraints=count - 1,
            clusters={name: count},
        )


def _project_on_instruments(remainders: Array, width: int) -> Array:
    """From the products (G, w, w) of all but each cluster, what 2SLS has in place of its own."""
    values, vectors = np.linalg.eigh(remainders[:, width + 1 :, width + 1 :])
    scales = np.where(values > 1 - FULL_LEVERAGE, values, np.inf) ** -0.5
    projected = scales[..., None] * (vectors.mT @ remainders[:, width + 1 :, : width + 1])
    return np.asarray(np.eye(width + 1) - projected.mT @ projected)
