"""The interface of a covariance estimator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from regress_cli.declarations import Component, Feature
lazy from regress_cli.arrays import Array
lazy from regress_cli.covariance.scores import DegreesOfFreedom, Meat, Scores, WindowBatch


class CovarianceEstimator(Component, ABC):
    """Accumulates the meat of one fit's sandwich, block by block. `name` is its type in JSON."""

    help: ClassVar[str] = ""
    required_options: ClassVar[tuple[str, ...]] = ()
    is_serial: ClassVar[bool] = False  # whether it needs the distances between rows in time
    allows_repeated_times: ClassVar[bool] = False
    # Why a coefficient may have no standard error under this estimator.
    failure_reason: ClassVar[str] = "it depends on rows of leverage one, or of negligible weight"
    # Whether the meat is a multiple of the scores' cross-products, with no weight for each row.
    sums_scores: ClassVar[bool] = False
    needs_scores = True
    needs_leverage = False

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        """`size` is the number of vectors in the scores' basis."""
        self.degrees, self.size = degrees, size

    @classmethod
    def find_conflicts(cls, options: Mapping[str, Any], features: set[Feature]) -> Iterator[str]:
        """Error messages for `options`, once the input's headers have resolved them."""
        return iter(())

    @classmethod
    def compute_window_scores(
        cls, scores: Scores, options: Mapping[str, Any], windows: WindowBatch
    ) -> tuple[Array, Array | None]:
        """Values S (b, k, m) such that each window's meat is SS', and any own df (b,).

        A robust estimator that supports WINDOWS implements this.
        """
        raise NotImplementedError

    @abstractmethod
    def summarize_block(self, scores: Scores) -> Any:
        """What is needed of one block. Runs on any thread or machine, so it has no side effect."""

    @abstractmethod
    def add_summary(self, summary: Any) -> None:
        """Receives the blocks' summaries in order."""

    @abstractmethod
    def compute_meat(self, rss: float) -> Meat: ...
