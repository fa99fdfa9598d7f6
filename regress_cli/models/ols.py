"""The `ols` estimator."""

from regress_cli.declarations import Feature
from regress_cli.models.base import EquationEstimator
lazy from regress_cli.models.frame import FittedModel, ModelFrame
lazy from regress_cli.models.linear import fit_linear


class OLS(EquationEstimator):
    """Ordinary least squares. Formulas and files come in any order; with no file, the data come
    from standard input. Columns after | are absorbed as fixed effects."""

    name = "ols"
    examples = """
  regress ols 'wage ~ educ + exper + region' wages.csv --cov hc1
  regress ols 'log(wage) ~ exper | firm + year' wages.csv --cluster firm
  regress ols 'fund ~ stocks + bonds' fund.csv --time date --window 60
  cat grunfeld.csv | regress ols 'invest ~ value' --by firm -f csv
"""
    supports = frozenset(Feature) - {Feature.INSTRUMENTS, Feature.SYSTEMS}

    def fit_equation(self, frame: ModelFrame) -> FittedModel:
        return fit_linear(frame)
