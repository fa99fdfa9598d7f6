"""The restricted wild cluster bootstrap-t, from per-cluster sums and with no refitting.

Cameron, Gelbach and Miller (2008); Roodman, MacKinnon, Nielsen and Webb (2019). The draws' t is a
ratio of polynomials in the null value, so one set of draws also inverts the test.
"""

import math
from collections.abc import Iterator

import numpy as np

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.covariance.cluster_products import BlockProducts, ClusterProducts
from regress_cli.covariance.cluster_terms import ClusterTerm
from regress_cli.covariance.scores import Scores
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError
from regress_cli.inference.residuals import FitScores, count_degrees_of_freedom
from regress_cli.parallel import map_in_order
from regress_cli.schema import Bootstrap, convert_to_number
from regress_cli.solvers.least_squares import LeastSquaresFit

_WEBB_WEIGHTS = np.sqrt([0.5, 1, 1.5, 0.5, 1, 1.5]) * [1, 1, 1, -1, -1, -1]
_MIN_RADEMACHER_CLUSTERS = 10
_CHUNK_CELLS = 2**17
_TIE_TOLERANCE = 1e-9  # the draws of one sign reproduce the observed t, and do not exceed it
_MAX_DISTANCE = 2**20  # in standard errors; an interval that reaches it is unbounded


def _number_rows(block: Block) -> Array:
    return np.arange(block.start, block.span.stop)


class WildBootstrap:
    """Without a cluster `term`, each row is a cluster."""

    def __init__(
        self, fit: LeastSquaresFit, term: ClusterTerm | None, draw_count: int, seed: int
    ) -> None:
        degrees, self._fit, self._seed = count_degrees_of_freedom(fit), fit, seed
        read_codes = term.make_reader(degrees.sample) if term else _number_rows
        clusters = ClusterProducts(degrees, read_codes, fit.bread.shape[1], True)
        count = clusters.cluster_count
        if draw_count * count * fit.bread.size > limits.MAX_BOOTSTRAP_OPERATIONS:
            raise ModelError(
                f"--bootstrap {draw_count} over {count:,} clusters or rows is past the limit of "
                "size; with so many, the plain standard errors are accurate"
            )

        def summarize_block(scores: Scores) -> BlockProducts:
            variables = [scores.basis, clusters.compute_effects(scores.block), scores.residuals]
            return clusters.summarize_block(scores.block, np.vstack(variables))

        for summary in FitScores(fit).map_scores(summarize_block):
            clusters.add_summary(summary)
        self._products, self._uses_webb = clusters.products, count < _MIN_RADEMACHER_CLUSTERS
        self._is_enumerated = not self._uses_webb and count <= math.log2(draw_count)
        self._draw_count = 2**count if self._is_enumerated else draw_count
        weights = "Webb's" if self._uses_webb else "Rademacher's"
        draws = "all" if self._is_enumerated else f"seed {seed},"
        self.description = (
            f"The wild bootstrap is by {term.name if term else 'row'}, with the null imposed and "
            f"{weights} weights: {draws} {self._draw_count:,} draws."
        )

    def _iter_draws(self) -> Iterator[Array]:
        count, rng = len(self._products), np.random.default_rng(self._seed)
        step = max(_CHUNK_CELLS // count, 32)
        for start in range(0, self._draw_count, step):
            shape = (min(step, self._draw_count - start), count)
            if self._uses_webb:
                yield rng.choice(_WEBB_WEIGHTS, shape)
            elif self._is_enumerated:
                yield (
                    2.0 * (np.arange(start, start + shape[0])[:, None] >> np.arange(count) & 1) - 1
                )
            else:
                yield 2.0 * rng.integers(2, size=shape, dtype=bool) - 1

    def run_test(self, contrast: Array, value: float, alpha: float) -> Bootstrap:
        """The p-value of `contrast` (k,) @ coefficients = `value`, and the values not rejected."""
        direction, estimate = contrast @ self._fit.bread, contrast @ self._fit.coefficients
        unit = direction / np.linalg.norm(direction)
        projections = self._products[:, :, : len(unit)] @ unit
        error = np.linalg.norm(projections[:, -1])
        # Under a null that is t errors below the estimate, the scores are the first + t the second.
        scores = np.array([self._products[:, :-1, -1] / error, projections[:, :-1]])
        own_scores = scores[:, :, : len(unit)] @ unit

        def summarize_draws(draws: Array) -> Array:
            new_scores = draws * own_scores[:, None] - draws @ scores @ projections[:, :-1].T
            variances = np.vecdot(new_scores[:, None], new_scores).reshape(4, -1)
            return np.vstack([own_scores @ draws.T, variances])

        moments = np.hstack(list(map_in_order(summarize_draws, self._iter_draws())))

        def compute_p_value(t: float) -> float:
            squares = np.square(moments[0] + t * moments[1])
            variances = moments[2] + t * (2 * moments[3] + t * moments[5])
            return float((squares > (1 + _TIE_TOLERANCE) * t * t * variances).mean())

        def find_bound(sign: int) -> float:
            accepted, rejected = 0.0, float(sign)
            while compute_p_value(rejected) > alpha:
                accepted, rejected = rejected, 1.5 * rejected
                if abs(rejected) > _MAX_DISTANCE:
                    return math.nan
            while abs(rejected - accepted) > 1e-7:
                middle = (accepted + rejected) / 2
                is_accepted = compute_p_value(middle) > alpha
                accepted, rejected = (middle, rejected) if is_accepted else (accepted, middle)
            return accepted

        scale = error * np.linalg.norm(direction)
        bounds = (convert_to_number(estimate - find_bound(sign) * scale) for sign in (1, -1))
        return Bootstrap(compute_p_value((estimate - value) / scale), *bounds)
