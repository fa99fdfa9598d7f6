"""The estimators, in the order of `--help`."""

from regress_cli.models import fmb, glm, gls, iv, ols, sur, wls
from regress_cli.models.base import Estimator

ESTIMATORS: dict[str, type[Estimator]] = {
    "ols": ols.OLS,
    "wls": wls.WLS,
    "gls": gls.GLS,
    "sur": sur.SUR,
    "iv": iv.IV,
    "logit": glm.Logit,
    "probit": glm.Probit,
    "poisson": glm.Poisson,
    "fmb": fmb.FamaMacBeth,
}
