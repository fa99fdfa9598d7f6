"""The residual diagnostics of the summary table, elementwise over many fits."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.inference.distributions import compute_chi2_p

MIN_OMNIBUS_OBSERVATIONS = 8


def compute_residual_diagnostics(
    power_sums: Array, squared_changes: Array, nobs: Array
) -> dict[str, Array]:
    """From the sums (5, B) of the residuals' powers. Jarque and Bera (1980)."""
    _, mean, second, third, fourth = power_sums / power_sums[0]
    variance = second - mean**2
    variance[variance <= 1e-12 * second] = np.nan
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    durbin_watson = squared_changes / power_sums[2]
    tests = {
        "omnibus": _compute_omnibus(skew, kurtosis, nobs.astype(float)),
        "jarque_bera": nobs / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4),
    }
    return {
        "durbin_watson": np.where(durbin_watson > 1e-20, durbin_watson, np.nan),
        "skew": skew,
        "kurtosis": kurtosis,
        **tests,
        **{f"{name}_p_value": compute_chi2_p(statistics, 2) for name, statistics in tests.items()},
    }


def _compute_omnibus(skew: Array, kurtosis: Array, n: Array) -> Array:
    """K², from normal approximations to skew and kurtosis. D'Agostino and Pearson (1973)."""
    standard_skew = skew * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    # The excess kurtosis of the sample skew, in a form that does not cancel for large n.
    excess = 36 * (n - 7) * (n * n + 2 * n - 5) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    dispersion = 2 * excess / (np.sqrt(4 + 2 * excess) + 2)
    z_skew = np.arcsinh(standard_skew * np.sqrt(dispersion / 2)) / np.sqrt(np.log1p(dispersion) / 2)

    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    standard_kurtosis = (kurtosis - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    asymmetry = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    asymmetry *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    shape = 6 + 8 / asymmetry * (2 / asymmetry + np.sqrt(1 + 4 / asymmetry**2))
    ratio = (1 - 2 / shape) / (1 + standard_kurtosis * np.sqrt(2 / (shape - 4)))
    z_kurtosis = (1 - 2 / (9 * shape) - np.cbrt(ratio)) / np.sqrt(2 / (9 * shape))
    return np.asarray(np.where(n >= MIN_OMNIBUS_OBSERVATIONS, z_skew**2 + z_kurtosis**2, np.nan))
