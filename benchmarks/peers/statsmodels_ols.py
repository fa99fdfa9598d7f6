"""statsmodels_ols.py FORMULA FILE: a summary with HC1 errors."""

import sys

import pandas as pd
import statsmodels.formula.api as smf

formula, file = sys.argv[1:]
print(smf.ols(formula, pd.read_csv(file)).fit(cov_type="HC1").summary())
