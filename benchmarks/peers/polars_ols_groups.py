"""polars_ols_groups.py FILE: the coefficients of each group, as CSV."""

import sys

import polars as pl
import polars_ols

coefficients = polars_ols.compute_least_squares(
    "y", *("x1", "x2", "x3"), add_intercept=True, mode="coefficients"
)
groups = pl.read_csv(sys.argv[1]).group_by("group").agg(coefficients.alias("fit"))
groups.unnest("fit").sort("group").write_csv("peer.csv")
