"""statsmodels_groups.py FILE: coefficients and standard errors for each group, as CSV."""

import sys

import pandas as pd
import statsmodels.api as sm

TERMS = ["const", "x1", "x2", "x3"]

data = pd.read_csv(sys.argv[1]).assign(const=1.0)
rows = []
for group, part in data.groupby("group"):
    fit = sm.OLS(part["y"].to_numpy(), part[TERMS].to_numpy()).fit()
    rows += [(group, *row) for row in zip(TERMS, fit.params, fit.bse, fit.pvalues, strict=True)]
columns = ["group", "term", "estimate", "std_error", "p_value"]
pd.DataFrame(rows, columns=columns).to_csv("peer.csv", index=False)
