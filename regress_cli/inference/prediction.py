"""Fitted values and their intervals, from a saved equation."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.inference.distributions import compute_critical_value
from regress_cli.schema import Equation
lazy from regress_cli.inference.families import FAMILIES

PREDICTION_COLUMNS = ("fitted", "conf_low", "conf_high", "pred_low", "pred_high")


class Predictor:
    """`rows` (p, n) are every regressor of the design, omitted ones too."""

    def __init__(self, equation: Equation, alpha: float) -> None:
        info = equation.design_info
        self.estimated = [info.columns.index(name) for name in equation.coefficients]
        self.coefficients = np.array([each.estimate for each in equation.coefficients.values()])
        self._root = np.array(info.root, float)
        self._lacks_error = np.isnan(self._root).any(axis=1)
        self._root[self._lacks_error] = 0
        dfs = [
            c.df if isinstance(c.df, float) else equation.df for c in equation.coefficients.values()
        ]
        self._critical_values = np.array([compute_critical_value(alpha, df) for df in dfs])
        self._variance = np.nan if info.error_variance is None else info.error_variance
        self._family = FAMILIES[info.family] if info.family else None
        self._has_effects = bool(info.effects)
        self._omitted = [info.columns.index(name) for name in info.aliases]
        self._aliases = np.array(list(info.aliases.values()))

    def predict_rows(self, rows: Array, offsets: Array | float = 0.0) -> Array:
        """The PREDICTION_COLUMNS (5, n). `offsets` (n,) include the sum of absorbed effects."""
        rows = rows[self.estimated]
        variances = self.compute_variances(rows)
        if self._has_effects:  # their covariance is not estimated
            variances[:] = np.nan
        fitted = self.coefficients @ rows + offsets
        if not self._family:
            return self.build_intervals(fitted, rows, variances, self._variance)
        with np.errstate(over="ignore"):
            means = self._family.compute_mean(self.build_intervals(fitted, rows, variances, np.nan))
        return np.where(np.isfinite(means), means, np.nan)

    def compute_variances(self, gradients: Array) -> Array:
        """The variances (n,) of the combinations `gradients` (k, n) of the estimates."""
        variances: Array = np.square(self._root.T @ gradients).sum(axis=0)
        variances[gradients[self._lacks_error].any(axis=0)] = np.nan
        return variances

    def build_intervals(
        self, fitted: Array, gradients: Array, variances: Array, error_variances: Array | float
    ) -> Array:
        """The PREDICTION_COLUMNS (5, n). `variances` (n,) are those of `fitted`."""
        critical = self._critical_values.min()
        if critical < self._critical_values.max():  # the least df of the coefficients in use
            critical = np.where(gradients != 0, self._critical_values[:, None], critical).max(
                axis=0
            )
        mean, single = (critical * np.sqrt(variances + v) for v in (0, error_variances))
        return np.array([fitted, fitted - mean, fitted + mean, fitted - single, fitted + single])

    def is_estimable(self, rows: Array) -> Array:
        """A row that breaks a collinearity of the fit would need the omitted coefficient."""
        if not self._omitted:
            return np.ones(rows.shape[1], bool)
        omitted, estimated = rows[self._omitted], rows[self.estimated]
        magnitudes = np.abs(omitted) + np.abs(self._aliases) @ np.abs(estimated)
        errors = np.abs(omitted - self._aliases @ estimated)
        return np.asarray((errors <= 1e-8 * magnitudes).all(axis=0))
