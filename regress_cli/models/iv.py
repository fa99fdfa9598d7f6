"""The `iv` estimator."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

lazy from msgspec.structs import replace

from regress_cli.declarations import Feature, Option
from regress_cli.models.base import EquationEstimator
from regress_cli.models.wls import WEIGHT_OPTIONS, find_weight_conflicts
lazy from regress_cli.inference.gmm import solve_gmm
lazy from regress_cli.inference.instruments import run_instrument_tests
lazy from regress_cli.inference.residuals import ResidualSummary
lazy from regress_cli.models.frame import FittedModel, ModelFrame
lazy from regress_cli.models.linear import fit_linear
lazy from regress_cli.models.spec import ModelSpec
lazy from regress_cli.schema import Diagnostics
lazy from regress_cli.solvers.liml import solve_liml

_ESTIMATOR = Option(
    "estimator",
    "NAME",
    "2sls (default), liml (less biased with many weak instruments) or gmm (two-step efficient; "
    "implies --cov hc1).",
    choices=("2sls", "liml", "gmm"),
)


class IV(EquationEstimator):
    """Instrumental variables, by 2SLS, LIML or GMM. In square brackets, the terms on the left are
    instrumented by those on the right. Reports the first-stage F, the Wu-Hausman test, an
    Anderson-Rubin confidence set and, if there are spare instruments, a test of
    overidentification."""

    name = "iv"
    examples = """
  regress iv 'log(wage) ~ exper + [educ ~ near_college]' wages.csv --cov hc1
  regress iv 'log(wage) ~ [educ ~ near_college + parent_educ] | year' wages.csv
  regress iv 'log(wage) ~ [educ ~ near_college]' wages.csv --show first-stage
"""
    options = (_ESTIMATOR, *WEIGHT_OPTIONS)
    supports = frozenset({Feature.EFFECTS, Feature.INSTRUMENTS, Feature.DASK})
    needs_instruments = True
    remedies: ClassVar = {
        Feature.DIAGNOSTICS: "they are not valid with instruments, and iv has its own"
    }

    def get_default_covariance(self, options: Mapping[str, Any]) -> str:
        is_robust = options.get("estimator") == "gmm" or options.get("weight_type") == "sampling"
        return "hc1" if is_robust else "classical"

    def find_conflicts(self, spec: ModelSpec, features: set[Feature]) -> Iterator[str]:
        return find_weight_conflicts(spec)

    def fit_equation(self, frame: ModelFrame) -> FittedModel:
        model, variant = fit_linear(frame), frame.options.get("estimator", "2sls")
        solution, is_classical = model.solution, frame.covariance.name == "classical"
        note = f"{variant.upper()} has no likelihood, and its R-squared can be negative."
        if variant == "liml":
            solution, kappa = solve_liml(solution, is_classical)
            note = (
                f"LIML's kappa is {kappa:.6f}. No likelihood is reported, and R-squared can be "
                "negative."
            )
        elif variant == "gmm":
            solution = solve_gmm(solution, frame.covariance)
            note += " With classical errors it equals 2SLS." * is_classical
        return replace(
            model, solution=solution, first_step=model.solution, notes=(note,), variant=variant
        )

    def run_diagnostics(
        self, model: FittedModel, residuals: ResidualSummary, diagnostics: Diagnostics
    ) -> tuple[Diagnostics, list[str]]:
        frame = model.frame
        assert model.first_step is not None
        return run_instrument_tests(
            diagnostics,
            model.solution,
            model.first_step,
            residuals,
            names=frame.design.names,
            spec=frame.covariance,
            alpha=frame.spec.alpha,
        )
