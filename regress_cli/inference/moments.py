"""Sums of the whitened residuals' powers and squared changes, accumulated block by block."""

from typing import NamedTuple

import numpy as np

from regress_cli.arrays import Array


class Moments(NamedTuple):
    """Of residuals in multiples of `scale`. The end rows join a block to its neighbors."""

    scale: Array
    power_sums: Array  # (5, ...), of powers 0 to 4
    squared_changes: Array
    end_residuals: Array  # (..., 2)
    end_units: Array
    first_weight: Array | float

    @property
    def rss(self) -> float:
        return float(self.power_sums[2] * self.scale**2)

    def append_block(self, later: Moments) -> Moments:
        changes = self.squared_changes + later.squared_changes
        if self.end_units[1] == later.end_units[0]:
            changes += later.first_weight * (later.end_residuals[0] - self.end_residuals[1]) ** 2
        return later._replace(
            power_sums=self.power_sums + later.power_sums, squared_changes=changes
        )


def compute_residual_scale(rss: Array | float, nobs: Array | float) -> Array:
    """A power of two, so that dividing by it is exact and keeps fourth powers in range."""
    return np.asarray(np.ldexp(1.0, np.frexp(np.sqrt(rss / nobs))[1]))


def compute_moments(
    weighted: Array, scale: Array, mass: Array | None, units: Array | None, has_decay: bool
) -> Moments:
    """`weighted` residuals, their frequency or decay `mass` and their `units` are (..., n).

    `scale` is (...). Rows of zero mass are padding.
    """
    residuals = weighted / scale[..., None]
    if mass is not None:
        residuals /= np.sqrt(np.where(mass > 0, mass, 1))
    first = residuals if mass is None else residuals * mass
    second = first * residuals
    third = second * residuals
    count = np.full(scale.shape, residuals.shape[-1]) if mass is None else mass.sum(axis=-1)
    sums = [count, *(power.sum(axis=-1) for power in (first, second, third))]
    changes, end_units = np.square(np.diff(residuals)), np.zeros(2)
    if units is not None:
        changes *= np.diff(units) == 0
        end_units = units[..., [0, -1]]
    first_weight: Array | float = 1.0
    if has_decay and mass is not None:  # copies of a row, in contrast, add no change
        changes *= mass[..., 1:]
        first_weight = mass[..., 0]
    power_sums, ends = np.array([*sums, np.vecdot(third, residuals)]), residuals[..., [0, -1]]
    return Moments(scale, power_sums, changes.sum(axis=-1), ends, end_units, first_weight)
