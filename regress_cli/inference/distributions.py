"""Tail probabilities and quantiles, elementwise. A `df` of None means the normal limit."""

import numpy as np
lazy from scipy import special

from regress_cli.arrays import Array


def compute_two_sided_p(statistics: Array, df: Array | float | None) -> Array:
    lower = -np.abs(statistics)
    return np.asarray(2 * (special.ndtr(lower) if df is None else special.stdtr(df, lower)))


def compute_critical_value(alpha: float, df: Array | float | None) -> Array:
    """The value that |t| exceeds with probability `alpha`."""
    if df is None:
        return np.asarray(-special.ndtri(alpha / 2))
    distinct, codes = np.unique(df, return_inverse=True)  # the inverse is slow, and df repeat
    return np.asarray(-special.stdtrit(distinct, alpha / 2)[codes])


def compute_chi2_p(statistics: Array | float, df: float) -> Array:
    return np.asarray(special.chdtrc(df, statistics))


def compute_f_p(statistics: Array | float, df: float, df_denominator: Array | float) -> Array:
    return np.asarray(special.fdtrc(df, df_denominator, statistics))
