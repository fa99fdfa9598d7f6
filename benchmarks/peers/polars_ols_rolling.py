"""polars_ols_rolling.py FILE: coefficients in windows of 250, as CSV. It has no standard errors."""

import sys

import polars as pl
import polars_ols

coefficients = polars_ols.compute_rolling_least_squares(
    "y",
    *("x1", "x2", "x3"),
    add_intercept=True,
    mode="coefficients",
    rolling_kwargs=polars_ols.RollingKwargs(window_size=250, min_periods=250),
)
windows = pl.read_csv(sys.argv[1]).select(coefficients.alias("window")).unnest("window")
windows.slice(249).write_csv("peer.csv")
