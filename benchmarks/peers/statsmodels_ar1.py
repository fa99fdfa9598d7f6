"""statsmodels_ar1.py FILE: a summary of iterated Cochrane-Orcutt."""

import sys

import pandas as pd
import statsmodels.api as sm

data = pd.read_csv(sys.argv[1])
model = sm.GLSAR(data["y"], sm.add_constant(data[["x1", "x2", "x3"]]), rho=1)
print(model.iterative_fit(maxiter=50).summary())
