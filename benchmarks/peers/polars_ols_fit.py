"""polars_ols_fit.py FORMULA FILE: coefficients with classical errors, the only kind it has."""

import re
import sys

import polars as pl
import polars_ols

formula, file = sys.argv[1:]
columns = re.findall(r"\w+", formula)
statistics = polars_ols.compute_least_squares(*columns, add_intercept=True, mode="statistics")
print(pl.read_csv(file, columns=columns).select(statistics).item())
