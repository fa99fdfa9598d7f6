"""The `gls` estimator: OLS, then least squares under an error model."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

lazy from msgspec.structs import replace

from regress_cli import limits
from regress_cli.declarations import (
    Feature,
    Option,
    convert_path,
    format_flag,
    make_number_converter,
)
from regress_cli.errors import UsageError
from regress_cli.models.base import EquationEstimator
lazy from regress_cli.arrays import Array
lazy from regress_cli.formula.design_matrix import fit_design
lazy from regress_cli.formula.parser import Formula
lazy from regress_cli.inference.residuals import ResidualSummary
lazy from regress_cli.io.sigma import read_sigma
lazy from regress_cli.models.error_models.autoregressive import fit_ar_errors
lazy from regress_cli.models.error_models.hausman import run_hausman_test
lazy from regress_cli.models.error_models.heteroskedastic import (
    fit_binned_variance,
    fit_variance_regression,
)
lazy from regress_cli.models.error_models.joint_covariance import (
    apply_joint_covariance,
    has_lagged_response,
)
lazy from regress_cli.models.error_models.known_covariance import whiten_known_covariance
lazy from regress_cli.models.error_models.random_effects import fit_random_effects
lazy from regress_cli.models.frame import FittedModel, ModelFrame
lazy from regress_cli.models.linear import fit_linear
lazy from regress_cli.models.spec import BoundSpec, ModelSpec
lazy from regress_cli.schema import Diagnostics, ErrorModel
lazy from regress_cli.solvers.problem import LeastSquaresProblem


def _convert_error_model(text: str) -> str:
    match = re.fullmatch(r"hetero|binned|random|ar([1-9]\d?)", text.lower())
    if match is None or int(match[1] or 0) > limits.MAX_AR_ORDER:
        raise ValueError(f"hetero, binned, random, or ar1 to ar{limits.MAX_AR_ORDER}")
    return match[0]


def _get_error_model(options: Mapping[str, Any]) -> str:
    return "sigma" if "sigma" in options else str(options.get("errors", "hetero"))


def _get_ar_order(options: Mapping[str, Any]) -> int:
    model = _get_error_model(options)
    return int(model.removeprefix("ar")) if model.startswith("ar") else 0


class GLS(EquationEstimator):
    """Generalised least squares. The error covariance is estimated under --errors, or given by
    --sigma."""

    name = "gls"
    examples = """
  regress gls 'foodexp ~ income' engel.csv --plot variance.png
  regress gls 'infl ~ unemp' macro.csv --errors ar1 --time year,quarter
  regress gls 'invest ~ value' grunfeld.csv --errors random --panel firm
"""
    # fmt: off
    options = (
        Option("errors", "MODEL", "hetero (default), binned, ar1, ar2, ..., or random (needs "
               "--panel).", _convert_error_model, ("hetero", "binned", "ar1", "ar2", "random")),
        Option("variance", "TERMS", "For hetero: what the log variance depends on (default: the "
               "fitted value).", binding="terms"),
        Option("bin_width", "W", "For binned (default: about 30 bins).",
               make_number_converter(1e-300, 1e300, "a positive number")),
        Option("drop_first", "", "For arP: Cochrane-Orcutt in place of Prais-Winsten."),
        Option("initial_rho", "R", "For arP: start the iteration here (default: 0, which is OLS).",
               make_number_converter(-0.9999, 0.9999, "a number between -1 and 1")),
        Option("sigma", "FILE", "A known n by n covariance, or n variances: CSV with no header, "
               "or .npy.", convert_path),
    )
    # fmt: on
    supports = frozenset({Feature.DIAGNOSTICS, Feature.BOOTSTRAP, Feature.DASK})
    remedies: ClassVar = {Feature.EFFECTS: "write them as regressors, as in C(firm)"}
    _sigma: Array | None = None  # read once for all groups

    def get_default_covariance(self, options: Mapping[str, Any]) -> str:
        return "hc3" if _get_error_model(options) in ("hetero", "binned") else "classical"

    def is_serial(self, spec: ModelSpec) -> bool:
        return _get_ar_order(spec.options) > 0

    def uses_panel(self, spec: ModelSpec) -> bool:
        return _get_error_model(spec.options) == "random"

    def find_conflicts(self, spec: ModelSpec, features: set[Feature]) -> Iterator[str]:
        options, model = spec.options, _get_error_model(spec.options)
        if "sigma" in options and "errors" in options:
            yield "--sigma gives the error covariance, so --errors has nothing to estimate"
        if "variance" in options and model != "hetero":
            yield "--variance applies only to --errors hetero"
        if "bin_width" in options and model != "binned":
            yield "--bin-width applies only to --errors binned"
        for name in ("drop_first", "initial_rho"):
            if name in options and not self.is_serial(spec):
                yield f"{format_flag(name)} applies only to --errors ar1, ar2, ..."
        if model == "random" and not spec.sample.panel:
            yield "--errors random needs --panel, the unit of each row"
        if model != "hetero" and Feature.DASK in features:
            option = "--sigma" if model == "sigma" else f"--errors {model}"
            yield f"--dask does not take {option}; run it on one machine"

    def find_formula_conflicts(self, spec: ModelSpec, bound: BoundSpec) -> Iterator[str]:
        if isinstance(terms := bound.arguments.get("variance"), Formula) and not terms.intercept:
            yield "--variance always has a constant; remove the 0 or -1"

    def fit_equation(self, frame: ModelFrame) -> FittedModel:
        first_step = fit_linear(frame)
        notes = ["R-squared, F and the residual diagnostics are those of the whitened model."]
        if order := _get_ar_order(frame.options):
            problem, errors, warnings = fit_ar_errors(
                first_step.solution,
                order,
                "drop_first" in frame.options,
                first_step.constraints,
                has_lagged_response(frame.formula),
                frame.options.get("initial_rho"),
            )
            frame = replace(frame, input_warnings=[*frame.input_warnings, *warnings])
        else:
            problem, errors = self._fit_error_model(first_step)
        if frame.spec.is_default_covariance and frame.spec.covariance.name == "hc3":
            notes += [
                "Standard errors are hc3, because the variance function is only an estimate; "
                "--cov classical takes it as exact, as Stata's regress with aweights does."
            ]
        if errors.sigma_u == 0:
            notes += ["The variance of the unit effects is estimated as 0, so this is pooled OLS."]
        model = fit_linear(frame, problem)
        return replace(model, errors=errors, first_step=first_step.solution, notes=tuple(notes))

    def compute_covariance(self, model: FittedModel) -> ResidualSummary:
        summary, spec = super().compute_covariance(model), model.frame.spec
        if (order := _get_ar_order(spec.options)) and spec.is_default_covariance and summary.rss:
            return apply_joint_covariance(model, summary, order)
        return summary

    def run_diagnostics(
        self, model: FittedModel, residuals: ResidualSummary, diagnostics: Diagnostics
    ) -> tuple[Diagnostics, list[str]]:
        if _get_error_model(model.frame.options) != "random":
            return diagnostics, []
        test, warnings = run_hausman_test(model, residuals)
        return replace(diagnostics, hausman=test), warnings

    def _fit_error_model(self, first_step: FittedModel) -> tuple[LeastSquaresProblem, ErrorModel]:
        frame, ols = first_step.frame, first_step.solution
        options, model = frame.options, _get_error_model(frame.options)
        if model == "sigma":
            if self._sigma is None:
                self._sigma = read_sigma(options["sigma"], frame.data.dataset.row_count)
            sums_rows = "cluster" in options or frame.spec.covariance.allows_repeated_times
            if self._sigma.ndim == 2 and sums_rows:
                raise UsageError("a full --sigma mixes the rows of different clusters and periods")
            return whiten_known_covariance(ols.problem, self._sigma)
        if model == "random":
            return fit_random_effects(ols)
        if model == "binned":
            return fit_binned_variance(ols, options.get("bin_width"))
        if "variance" not in options:
            return fit_variance_regression(ols)
        design = fit_design(options["variance"], frame.evaluator, frame.sample)
        return fit_variance_regression(ols, design.build_rows, design.names)
