"""linearmodels_sur.py FILE: a summary of two-step SUR, each `yN` on `market` and `xN`."""

import sys

import pandas as pd
from linearmodels.system import SUR

data = pd.read_csv(sys.argv[1]).copy().assign(const=1.0)
equations = {
    name: {"dependent": data[name], "exog": data[["const", "market", f"x{name[1:]}"]]}
    for name in data.columns
    if name.startswith("y")
}
print(SUR(equations).fit(method="gls", cov_type="unadjusted").summary)
