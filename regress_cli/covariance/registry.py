"""The values of --cov."""

from regress_cli.covariance import classical, cluster, cr2, hac, hc, jackknife, row_jackknife
from regress_cli.covariance.base import CovarianceEstimator

COVARIANCES: dict[str, type[CovarianceEstimator]] = {
    "classical": classical.Classical,
    "hc0": hc.HC0,
    "hc1": hc.HC1,
    "hc2": hc.HC2,
    "hc3": hc.HC3,
    "jackknife": row_jackknife.RowJackknife,
    "hac": hac.NeweyWest,
    "dk": hac.DriscollKraay,
    "cr1": cluster.Clustered,
    "cr2": cr2.BiasReducedCluster,
    "cr3": jackknife.ClusterJackknife,
}
