"""statsmodels_rolling.py FILE: coefficients and standard errors in windows of 250, as CSV."""

import sys

import pandas as pd
import statsmodels.api as sm
from statsmodels.regression.rolling import RollingOLS

data = pd.read_csv(sys.argv[1])
fit = RollingOLS(data["y"], sm.add_constant(data[["x1", "x2", "x3"]]), window=250).fit()
fit.params.join(fit.bse.add_prefix("se_")).dropna().to_csv("peer.csv")
