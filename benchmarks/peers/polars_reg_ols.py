"""polars_reg_ols.py FORMULA FILE VCOV. VCOV is iid, hetero or ~cluster, as for fixest."""

import re
import sys

import polars as pl
import polars_reg

formula, file, covariance = sys.argv[1:]
cluster = covariance[1:] if covariance.startswith("~") else None
columns = {*re.findall(r"\w+", f"{formula} {cluster or ''}")}
data = pl.read_csv(file, columns=sorted(columns))
vcov = "HC1" if covariance == "hetero" else "iid"
print(polars_reg.ols(formula, data, vcov=vcov, cluster=cluster).summary())
