"""The choice of a system's covariance."""

from regress_cli.covariance.sandwich import CoefficientCovariance
from regress_cli.inference.systems import compute_system_sandwich
from regress_cli.models.frame import FittedSystem
from regress_cli.solvers.system import SystemFit
lazy from regress_cli.models import system_jackknife

_MAX_EQUATIONS_PER_ROW = 0.2


def compute_system_covariance(system: FittedSystem) -> CoefficientCovariance:
    """The coefficient covariance; one row, with all its equations, is one observation."""
    fit, frame = system.solution, system.equations[0].frame
    spec, is_default = frame.covariance, frame.spec.is_default_covariance
    is_stacked = "stacked" in frame.options
    if spec.name == "cr3":
        return system_jackknife.compute_cluster_jackknife(system, spec.options["cluster"][0])
    may_replace_classical = is_default and spec.name == "classical" and not is_stacked
    if spec.name == "jackknife" or (may_replace_classical and _has_noisy_weights(fit)):
        return system_jackknife.compute_row_jackknife(system)
    covariance = compute_system_sandwich(fit, spec, is_stacked)
    if is_default and spec.name == "cluster":
        return system_jackknife.choose_cluster_default(system, covariance)
    return covariance


def _has_noisy_weights(fit: SystemFit) -> bool:
    """Whether the estimates depend on a residual covariance that has too few rows behind it."""
    equation_count, nobs = len(fit.first_step_fits), fit.first_step_fits[0].r_factor.nobs
    return (equation_count - 1) / nobs > _MAX_EQUATIONS_PER_ROW and not fit.has_common_regressors
