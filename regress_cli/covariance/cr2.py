"""CR2, the bias-reduced cluster covariance, with Satterthwaite degrees of freedom.

Bell and McCaffrey (2002); Pustejovsky and Tipton (2018). With hat matrix H, cluster g's residuals
are multiplied by A = B^(-1/2), where B is its block of (I - H)(I - H)'. B is I + V K V' for a few
columns V, so everything is computed from V'V. Unweighted, V is the orthonormal basis Q and K = -I.
With weights W, V is [W^(1/2) Q, W^(-1/2) Q], and the errors are taken to have one variance, as in
R's estimatr.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

lazy import numpy as np

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.cluster_terms import CLUSTER, validate_cluster_count
from regress_cli.covariance.jackknife import UNIDENTIFIED, ClusterJackknife
from regress_cli.declarations import Feature
lazy from regress_cli.arrays import Array
lazy from regress_cli.covariance.cluster_products import BlockProducts, ClusterProducts
lazy from regress_cli.covariance.satterthwaite import compute_hotelling_df
lazy from regress_cli.covariance.scores import DegreesOfFreedom, Meat, Scores

_ZERO_EIGENVALUE = 1e-9
_UNSUPPORTED = (Feature.INSTRUMENTS, Feature.SYSTEMS, Feature.NONLINEAR)


class BiasReducedCluster(CovarianceEstimator):
    name = "cr2"
    help = "bias-reduced, for few clusters"
    options = (CLUSTER,)
    required_options = ("cluster",)
    supports = ClusterJackknife.supports - {*_UNSUPPORTED}
    remedies: ClassVar = dict.fromkeys(_UNSUPPORTED, "use --cov cr3")
    failure_reason = UNIDENTIFIED

    @classmethod
    def find_conflicts(cls, options: Mapping[str, Any], features: set[Feature]) -> Iterator[str]:
        return ClusterJackknife.find_conflicts(options, features)

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        super().__init__(options, degrees, size)
        [self._term] = options["cluster"]
        is_weighted = bool(degrees.source and degrees.source.is_weighted)
        self._clusters = ClusterProducts(
            degrees,
            self._term.make_reader(degrees.sample),
            size,
            options.get("is_approximable", False),
            copies=1 + is_weighted,
            prefers_all_effects=is_weighted,
        )
        validate_cluster_count(self._term.name, self._clusters.cluster_count)
        # Effects can be left out of V only if the weights are taken for inverse variances.
        self._undoes_weights = is_weighted and self._clusters.has_all_effects
        self._convention = ", weights as inverse variances" * (is_weighted > self._undoes_weights)

    def summarize_block(self, scores: Scores) -> BlockProducts:
        effects = self._clusters.compute_effects(scores.block)
        variables = np.vstack([scores.basis, effects, scores.residuals])
        if self._undoes_weights and (weights := scores.compute_weights()) is not None:
            roots = np.sqrt(weights)
            variables = np.vstack([variables[:-1] * roots, variables / roots])
        return self._clusters.summarize_block(scores.block, variables)

    def add_summary(self, summary: BlockProducts) -> None:
        self._clusters.add_summary(summary)

    def _build_kernel(self) -> tuple[Array, Array]:
        """K, for the columns of V times the returned scales, which make them of one magnitude."""
        total = self._clusters.products.sum(axis=0)[:-1, :-1]
        if not self._undoes_weights:
            return -np.eye(len(total)), np.ones(len(total))
        width = len(total) // 2
        ratio = (np.trace(total[:width, :width]) / np.trace(total[width:, width:])) ** 0.25
        kernel = -np.eye(2 * width, k=width) - np.eye(2 * width, k=-width)
        kernel[width:, width:] = total[:width, :width] / ratio**2
        return kernel, np.repeat([1 / ratio, ratio], width)

    def compute_meat(self, rss: float) -> Meat:
        clusters, size, (kernel, scales) = self._clusters, self.size, self._build_kernel()
        meat, unknown, loadings, squares = np.zeros((size, size)), [], [], []
        for products in clusters.iter_chunks():
            values, vectors = np.linalg.eigh(products[:, :-1, :-1] * np.outer(scales, scales))
            roots, values = vectors * np.sqrt(values.clip(0))[:, None], 1 - values
            if self._undoes_weights:
                values, vectors = np.linalg.eigh(np.eye(len(kernel)) + roots.mT @ kernel @ roots)
                roots = roots @ vectors
            # `values` are now B's eigenvalues, and `roots` V' times its eigenvectors.
            is_singular = values < _ZERO_EIGENVALUE
            factors = np.where(is_singular, np.inf, values) ** -0.5
            slopes = np.where(is_singular, 1, -np.square(factors) / (1 + factors))  # (f-1)/(b-1)
            scores = products[:, :-1, -1] * scales
            scores += np.matvec(roots, slopes * np.vecmat(scores @ kernel, roots))
            meat += scores[:, :size].T @ scores[:, :size]
            exclusive = roots.mT[is_singular, len(kernel) // 2 * self._undoes_weights :]
            unknown.append(exclusive[:, :size] / np.linalg.norm(exclusive, axis=1, keepdims=True))
            adjusted = roots[:, :size] * factors[:, None]
            loadings.append(roots @ adjusted.mT)
            squares.append(adjusted @ adjusted.mT)
        count, name = clusters.cluster_count, self._term.name
        return Meat(
            meat / scales[0] ** 2 / clusters.residual_share,
            count - 1,
            f"clustered by {name} (CR2: bias-reduced{self._convention}"
            f"{clusters.describe_approximation()})",
            unknown_directions=np.vstack(unknown).T,
            max_constraints=count - 1,
            clusters={name: count},
            compute_df=partial(
                compute_hotelling_df, kernel, np.vstack(loadings), np.vstack(squares)
            ),
        )
