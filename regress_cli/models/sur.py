"""The `sur` estimator. Zellner (1962); with instruments, Zellner and Theil (1962)."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

lazy from msgspec.structs import replace

from regress_cli import limits, progress
from regress_cli.covariance.classical import Classical
from regress_cli.declarations import Feature, Option
from regress_cli.errors import ModelError, UsageError, format_list, quote_text
from regress_cli.models.base import SystemEstimator
lazy from regress_cli.formula import terms
lazy from regress_cli.formula.parser import Formula
lazy from regress_cli.inference.wald import parse_restrictions
lazy from regress_cli.models.frame import FittedModel, FittedSystem, ModelFrame
lazy from regress_cli.models.linear import share_r_factors, solve_design
lazy from regress_cli.models.spec import BoundSpec, ModelSpec
lazy from regress_cli.solvers.problem import LeastSquaresProblem
lazy from regress_cli.solvers.system import solve_system


class SUR(SystemEstimator):
    """Seemingly unrelated regressions, and 3SLS. Name an equation as in 'demand: q ~ p', and its
    coefficients as in [demand]p. With --panel and --time, one formula gives an equation for each
    unit. Instruments in any formula make the fit 3SLS."""

    name = "sur"
    examples = """
  regress sur 'oil_a ~ energy' 'car_a ~ auto' 'chip_a ~ tech' stocks.csv
  regress sur 'oil_a, car_a ~ market' stocks.csv --test '[*]Intercept = 0'
  regress sur 'invest ~ value + capital' grunfeld.csv --panel firm --time year
"""
    options = (
        Option("iterate", "", "Repeat until the estimates converge."),
        Option("small", "", "Divide by sqrt((T-ki)(T-kj)) and use t, as R's systemfit."),
        Option("stacked", "", "Report as one GLS regression, as statsmodels."),
    )
    supports = frozenset({Feature.SYSTEMS, Feature.INSTRUMENTS, Feature.DASK})
    remedies: ClassVar = {
        Feature.EFFECTS: "write them as regressors, as in C(firm)",
        Feature.DIAGNOSTICS: "they are for single equations, so run them with ols",
    }

    def find_conflicts(self, spec: ModelSpec, features: set[Feature]) -> Iterator[str]:
        if "small" in spec.options and "stacked" in spec.options:
            yield "--small and --stacked are two conventions; choose one"
        if "stacked" in spec.options and spec.covariance is not Classical:
            yield "--stacked rescales the classical covariance, and goes with no other"
        if spec.sample.panel and not spec.sample.time:
            yield "sur --panel needs --time, to align the units' rows"

    def find_formula_conflicts(self, spec: ModelSpec, bound: BoundSpec) -> Iterator[str]:
        formulas, panel = bound.formulas, spec.sample.panel
        if panel and len(formulas) > 1:
            yield "sur --panel takes one formula, and makes an equation of it for each unit"
        if panel and formulas[0].instruments:
            yield "sur --panel does not take instruments; put each unit in columns of its own"
        if not panel and len(formulas) < 2:
            yield "sur needs two or more equations, or --panel; for one, use ols"
        if len(formulas) > limits.MAX_SYSTEM_EQUATIONS:
            yield f"a system is limited to {limits.MAX_SYSTEM_EQUATIONS:,} equations"

    def prepare_formulas(self, formulas: Sequence[Formula]) -> list[Formula]:
        """3SLS instruments each equation with all that is exogenous, as Stata's reg3 does."""
        endogenous = {terms.get_term_key(term) for f in formulas for term in f.instrumented}
        if not endogenous:
            return list(formulas)
        endogenous |= {frozenset([f.response.source]) for f in formulas if f.response}
        exogenous = terms.TermSet({})
        for formula in formulas:
            instrumented = set(map(terms.get_term_key, formula.instrumented))
            included = [t for t in formula.regressors if terms.get_term_key(t) not in instrumented]
            included += formula.instruments
            if conflicts := [t for t in included if terms.get_term_key(t) in endogenous]:
                raise UsageError(
                    f"{format_list(map(terms.format_term, conflicts))} is endogenous in the system "
                    f"but exogenous in {quote_text(formula.name)}; put it on the left in square "
                    "brackets there"
                )
            exogenous.extend(included)
        if len({formula.intercept for formula in formulas}) > 1:
            raise UsageError("3SLS needs an intercept in every equation, or in none")
        instruments = tuple(exogenous.terms)
        return [replace(f, instruments=instruments) if f.instrumented else f for f in formulas]

    def fit_system(self, frames: Sequence[ModelFrame]) -> FittedSystem:
        spec = frames[0].spec
        if sum(frame.design.regressor_count for frame in frames) > limits.MAX_SYSTEM_COEFFICIENTS:
            raise ModelError(
                f"a system is limited to {limits.MAX_SYSTEM_COEFFICIENTS:,} coefficients"
            )
        stage, equations = progress.start_stage("Fitting each equation", len(frames)), {}
        for frame in share_r_factors(frames):
            try:
                solution = solve_design(_align_rows(frame, frames[0]), frame.design, frame.r_factor)
            except ModelError as error:
                raise ModelError(f"equation {quote_text(frame.formula.name)}: {error}") from None
            equations[frame.formula.name] = FittedModel(frame, solution)
            stage.done += 1
        indices = {name: model.coefficient_index for name, model in equations.items()}
        constraints = parse_restrictions(spec.restrictions, indices, is_system=True)
        progress.start_stage("Fitting the system")
        fits = [model.solution for model in equations.values()]
        is_small, iterates = "small" in spec.options, "iterate" in spec.options
        system = solve_system(fits, list(equations), constraints, is_small, iterates)
        return FittedSystem(list(equations.values()), system, constraints)


def _align_rows(frame: ModelFrame, first: ModelFrame) -> LeastSquaresProblem:
    """A unit's rows, over the sample of the system's first unit."""
    if frame.sample is first.sample:
        return frame.build_problem()
    rows = frame.design.build_rows(frame.sample.read_all())
    return LeastSquaresProblem(first.sample, frame.design.width, lambda block: rows[:, block.span])
