"""The `fmb` estimator."""

from collections.abc import Iterator
from typing import ClassVar

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.classical import Classical
from regress_cli.covariance.hac import NeweyWest
from regress_cli.declarations import Feature
from regress_cli.models.base import PeriodEstimator
from regress_cli.models.wls import WEIGHT_OPTIONS, find_weight_conflicts
lazy from regress_cli.models.cross_sections import CrossSections, fit_cross_sections
lazy from regress_cli.models.frame import ModelFrame
lazy from regress_cli.models.spec import ModelSpec


class FamaMacBeth(PeriodEstimator):
    """Fama-MacBeth regression. Fits each period of --time by least squares, and reports the mean
    of the coefficients with its standard error. --cov hac allows for their autocorrelation."""

    name = "fmb"
    examples = """
  regress fmb 'invest ~ value + capital' grunfeld.csv --time year
  regress fmb 'invest ~ lag(value)' grunfeld.csv --time year --panel firm
  regress fmb 'invest ~ value' grunfeld.csv --time year --cov hac --show periods
"""
    options = WEIGHT_OPTIONS
    remedies: ClassVar = {Feature.EFFECTS: "write them as regressors, as in C(industry)"}

    def accepts_covariance(self, covariance: type[CovarianceEstimator]) -> bool:
        return covariance in (Classical, NeweyWest)

    def find_conflicts(self, spec: ModelSpec, features: set[Feature]) -> Iterator[str]:
        if not spec.sample.time:
            yield "fmb needs --time, the column of periods"
        if not self.accepts_covariance(spec.covariance):
            yield (
                "fmb takes its standard errors from the periods' coefficients; remove --cluster "
                "and --cov, or use --cov hac"
            )
        if spec.restrictions:
            yield "fmb does not take --restrict; substitute the restriction into the formula"
        yield from find_weight_conflicts(spec)

    def fit_periods(self, frame: ModelFrame) -> CrossSections:
        return fit_cross_sections(frame)
