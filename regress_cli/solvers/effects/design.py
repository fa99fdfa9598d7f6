"""The design matrix of an absorbed effect, stored as level codes and never as dummies."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.covariance.scores import Effect
from regress_cli.data.sample import Block

# A slope variable is collinear in a level if earlier ones leave less than this of its spread.
_COLLINEARITY_TOLERANCE = 1e-9
_ROUNDING_TOLERANCE = 1e-15  # relative to the variable's magnitude


class LevelColumns(NamedTuple):
    """One column per level: its dummy, times `multiplier` (rows,) if that is not None."""

    codes: Array
    level_count: int
    multiplier: Array | None = None

    def multiply_rows(self, rows: Array, block: Block) -> Array:
        """Return `rows` (..., n) of `block` times the multiplier."""
        return rows if self.multiplier is None else rows * self.multiplier[block.span]


class EffectDesign(Struct, frozen=True):
    """An effect's intercepts, then its slopes, made orthogonal to one another in each level.

    `transforms` (q, q, levels) gives each of the q multipliers as a combination of a constant and
    the original slope variables. A multiplier is zero in a level where it would be collinear.
    """

    columns: tuple[LevelColumns, ...]
    transforms: Array

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(np.diagonal(self.transforms)))

    def convert_values(self, values: list[Array]) -> Array:
        """Convert `values` (width, levels) of `columns` to original units (width, q, levels)."""
        return np.asarray(np.einsum("iwl,ijl->wjl", values, self.transforms))


def multiply_optional(*factors: Array | None) -> Array | None:
    """The elementwise product of `factors`, where None stands for ones."""
    product = None
    for factor in factors:
        if factor is not None:
            product = factor if product is None else product * factor
    return product


def invert_nonzero(values: Array) -> Array:
    """The reciprocals of `values`, with zero for zero."""
    return np.asarray(np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0))


def build_effect_design(effect: Effect, weights: Array | None = None) -> EffectDesign:
    """Orthogonalize the slopes by weighted Gram-Schmidt, applied twice (Giraud et al., 2005)."""
    codes, level_count, slopes = effect
    columns = [LevelColumns(codes, level_count)]
    transforms = np.zeros((1 + len(slopes), 1 + len(slopes), level_count))
    transforms[0, 0] = 1
    if not slopes:
        return EffectDesign(tuple(columns), transforms)
    inverse_weights = invert_nonzero(np.bincount(codes, weights))

    def compute_means(*factors: Array | None) -> Array:
        sums = np.bincount(codes, multiply_optional(weights, *factors))
        return np.asarray(sums * inverse_weights)

    for slope, transform in zip(slopes, transforms[1:], strict=True):
        # Subtracting one of the level's own values is exact for large values such as timestamps.
        origins = np.zeros(level_count)
        origins[codes] = slope
        scale = 2.0 ** -np.frexp(np.abs(slope).max())[1]
        values = (slope - origins[codes]) * scale
        transform[0], transform[len(columns)] = -origins * scale, scale
        tolerance = _COLLINEARITY_TOLERANCE * np.sqrt(compute_means(values, values))
        tolerance += _ROUNDING_TOLERANCE * np.abs(transform[0])
        for index in [*range(len(columns))] * 2:
            multiplier = columns[index].multiplier
            projection = compute_means(values, multiplier)
            values -= projection[codes] if multiplier is None else projection[codes] * multiplier
            transform -= projection * transforms[index]
        norms = np.sqrt(compute_means(values, values))
        inverse_norms = invert_nonzero(np.where(norms > tolerance, norms, 0))
        transform *= inverse_norms
        columns.append(LevelColumns(codes, level_count, values * inverse_norms[codes]))
    return EffectDesign(tuple(columns), transforms)


def list_columns(designs: list[EffectDesign]) -> list[LevelColumns]:
    return [columns for design in designs for columns in design.columns]
