"""mean, sd, min, max, sum, count, rank and winsorize, within groups of rows."""

import numpy as np
import polars as pl

from regress_cli.arrays import Array


def summarize_groups(
    function: str, values: Array, codes: Array, group_count: int, share: float
) -> Array:
    """(groups, 1), or the two bounds for winsorize, of finite `values` (n,) in groups `codes`."""
    counts: Array = np.bincount(codes, minlength=group_count).astype(float)
    if function == "count":
        return counts[:, None]
    if function in ("sum", "mean", "sd"):  # polars' sums would depend on the number of threads
        sums: Array = np.where(counts > 0, np.bincount(codes, values, group_count), np.nan)
        if function != "sd":
            return np.asarray(sums / counts if function == "mean" else sums)[:, None]
        deviations: Array = values - (sums / counts).take(codes)
        squares: Array = np.bincount(codes, deviations * deviations, group_count)
        variances: Array = squares / (counts - 1)
        return np.asarray(np.where(counts > 1, np.sqrt(variances), np.nan))[:, None]
    value = pl.col("value")
    bounds = [value.quantile(q, "linear").alias(str(i)) for i, q in enumerate((share, 1 - share))]
    statistics = {"min": [value.min()], "max": [value.max()], "winsorize": bounds}[function]
    table = pl.DataFrame({"code": codes, "value": values}).group_by("code").agg(statistics)
    summaries = np.full((group_count, len(statistics)), np.nan)
    summaries[table["code"].to_numpy()] = table.drop("code").to_numpy()
    return summaries


def compute_ranks(values: Array, codes: Array) -> Array:
    """From 1 for the smallest in each group; ties get their mean rank."""
    table = pl.DataFrame({"code": codes, "value": values})
    return table.select(pl.col("value").rank().over("code")).to_series().to_numpy()
