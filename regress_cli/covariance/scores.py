"""What models and covariance estimators exchange."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import Struct, field

from regress_cli.arrays import Array
from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.data.sample import Block, BlockFunction, Sample

type Basis = tuple[int, BlockFunction]  # the number of vectors, and their values in a block

# A leverage this close to one leaves a residual that is only rounding.
FULL_LEVERAGE = 1 - 1e-10


class Effect(NamedTuple):
    """An absorbed effect: a dense code for each row, and a slope on each of `slopes` per level."""

    codes: Array
    level_count: int
    slopes: tuple[Array, ...] = ()

    @property
    def column_count(self) -> int:
        return self.level_count * (1 + len(self.slopes))


class CovarianceSpec(Struct, frozen=True):
    """A covariance estimator, and its options with column names resolved.

    `options["is_default"]` says that the user named none, so it may yield to one that covers.
    """

    estimator: type[CovarianceEstimator]
    options: Mapping[str, Any] = {}

    @property
    def name(self) -> str:
        return self.estimator.name


class ScoreSource(Protocol):
    """A fit whose rows an estimator may pass over again. `bread` is (k, r), for r basis vectors."""

    @property
    def bread(self) -> Array: ...

    @property
    def is_least_squares(self) -> bool: ...

    @property
    def has_regressors(self) -> bool:
        """False where the basis is one of moment conditions, which have no coefficients."""

    @property
    def has_instruments(self) -> bool: ...

    @property
    def is_weighted(self) -> bool:
        """By precision or decay; frequency weights are only copies of rows."""

    def map_scores[Value](self, function: Callable[[Scores], Value]) -> Iterator[Value]: ...

    def build_effect_basis(self, effects: list[Effect], absorbed: list[Effect]) -> Basis:
        """An orthonormal basis of what `effects` add to `absorbed`."""

    def count_nested_parameters(self, nested: list[Effect]) -> int:
        """What `nested` add to the parameter count, beyond the constant."""


class DegreesOfFreedom(Struct, frozen=True):
    """`parameter_count` includes absorbed effects. Under decay, the weights add up to `mass`."""

    nobs: int
    parameter_count: float
    df: float
    sample: Sample
    mass: float | None = None
    effects: tuple[Effect, ...] = ()
    source: ScoreSource | None = None  # None for a system


class Scores(Struct, dict=True):
    """A block in coordinates where the regressors are orthonormal over the whole sample.

    `basis` is (..., k, n) and the other arrays are (..., n); leading axes are separate fits.
    """

    block: Block
    basis: Array
    residuals: Array
    frequency: Array | None = None
    decay: Array | None = None
    absorbed_leverage: Callable[[Block], Array | float] = lambda block: 0.0
    # The precision and decay weights, by whose square roots the rows were multiplied.
    compute_weights: Callable[[], Array | None] = lambda: None
    # The regressors in these coordinates, before any instrumenting or absorbing.
    compute_raw_regressors: Callable[[], Array] | None = None
    # With instruments: they (m, n), and the regressors (k, n) in these coordinates.
    compute_instruments: Callable[[], tuple[Array, Array]] | None = None

    @cached_property
    def values(self) -> Array:
        return np.asarray(self.basis * self.residuals)

    @cached_property
    def leverage(self) -> Array:
        total = np.einsum("...ij,...ij->...j", self.basis, self.basis)
        total += self.absorbed_leverage(self.block)
        return np.asarray(total if self.frequency is None else total / self.frequency)


class WindowBatch(NamedTuple):
    """b windows of a series, newest row first, padded to n rows."""

    nobs: Array  # (b,)
    parameter_counts: Array  # (b,)
    rows: Array  # (b, n), indices into `periods`
    periods: Array | None


class Meat(Struct, frozen=True):
    """The scores' covariance (k, k), which is unknown along the columns of `unknown_directions`."""

    matrix: Array
    df: float
    description: str
    factor: float = 1.0  # the small-sample factor that `matrix` includes
    variance: float | None = None  # of the errors, where this covariance estimates it
    unknown_directions: Array | None = None
    max_constraints: int | None = None  # that a joint test can have
    clusters: dict[str, int] = field(default_factory=dict)
    lags: int | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # Set where a default gave way to another estimator.
    replacement: type[CovarianceEstimator] | None = None
    # Hotelling's degrees of freedom of contrasts (q, r) in the basis, where they differ from `df`.
    compute_df: Callable[[Array], float] | None = None
    has_own_df: bool = False  # `df` corrects for a small sample, so even a system uses t
    failure_reason: str = ""  # for the unknown directions, if not the estimator's usual one
