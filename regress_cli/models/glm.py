"""The `logit`, `probit` and `poisson` estimators."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

lazy from msgspec.structs import replace

from regress_cli.declarations import Feature, Option
from regress_cli.models.base import EquationEstimator
from regress_cli.models.wls import WEIGHT_OPTIONS, find_weight_conflicts
lazy from regress_cli.formula.nodes import make_branch
lazy from regress_cli.formula.parser import Formula
lazy from regress_cli.inference.families import FAMILIES
lazy from regress_cli.inference.residuals import ResidualSummary
lazy from regress_cli.models.frame import FittedModel, ModelFrame
lazy from regress_cli.models.likelihood import fit_likelihood, recode_labels
lazy from regress_cli.models.likelihood_results import compute_likelihood_covariance, restate_record
lazy from regress_cli.models.spec import BoundSpec, ModelSpec
lazy from regress_cli.schema import ResultRecord

_EXPONENTIATE = Option("exponentiate", "", "Show odds ratios or rate ratios.")
_UNCORRECTED = Option("uncorrected", "", "With effects: do not correct for their bias, as fixest.")
_OFFSET = Option(
    "offset",
    "EXPR",
    "A term with a coefficient of 1, such as log(population).",
    binding="expression",
)


class GeneralizedLinearModel(EquationEstimator):
    is_nonlinear = True
    supports = frozenset({Feature.EFFECTS, Feature.DASK})
    remedies: ClassVar = {
        Feature.DIAGNOSTICS: "they are for linear models",
        Feature.BOOTSTRAP: "use --cluster alone, which allows for few clusters",
    }

    def get_default_covariance(self, options: Mapping[str, Any]) -> str:
        return "hc1" if options.get("weight_type") == "sampling" else "classical"

    def find_conflicts(self, spec: ModelSpec, features: set[Feature]) -> Iterator[str]:
        return find_weight_conflicts(spec)

    def find_formula_conflicts(self, spec: ModelSpec, bound: BoundSpec) -> Iterator[str]:
        if "uncorrected" in spec.options and not any(f.effects for f in bound.formulas):
            yield "--uncorrected applies only to a model with absorbed effects"

    def fit_equation(self, frame: ModelFrame) -> FittedModel:
        frame, notes = recode_labels(frame)
        model = fit_likelihood(frame, FAMILIES[self.name])
        return replace(model, notes=(*notes, *model.notes))

    def compute_covariance(self, model: FittedModel) -> ResidualSummary:
        return compute_likelihood_covariance(model)

    def finish_record(self, record: ResultRecord, model: FittedModel) -> ResultRecord:
        return restate_record(record, model)


class Logit(GeneralizedLinearModel):
    """Logistic regression. The response is 0 or 1, a condition, or two labels, of which the later
    counts as 1. Rows that are predicted perfectly are dropped."""

    name = "logit"
    examples = """
  regress logit 'wage > 25 ~ educ + exper' wages.csv --margins educ
  regress logit 'near_college ~ parent_educ' wages.csv --exponentiate
"""
    options: ClassVar[tuple[Option, ...]] = (*WEIGHT_OPTIONS, _UNCORRECTED, _EXPONENTIATE)

    def prepare_formulas(self, formulas: Sequence[Formula]) -> list[Formula]:
        prepared = []
        for formula in super().prepare_formulas(formulas):
            assert formula.response is not None
            response = make_branch("call", "indicator", "{}", formula.response)
            prepared.append(replace(formula, response=response))
        return prepared


class Probit(Logit):
    """Probit regression. The response is as for logit."""

    name = "probit"
    examples = """
  regress probit 'wage > 25 ~ educ + exper | region' wages.csv --cluster worker
"""
    options = (*WEIGHT_OPTIONS, _UNCORRECTED)


class Poisson(GeneralizedLinearModel):
    """Poisson regression, of counts or amounts. The response is any number from 0. Its standard
    errors are robust by default, so they do not assume that the variance equals the mean."""

    name = "poisson"
    examples = """
  regress poisson 'wage ~ exper | worker + year' wages.csv --cluster worker
  regress poisson 'count ~ educ' wages.csv --offset 'log(hours)' --exponentiate
"""
    options = (*WEIGHT_OPTIONS, _OFFSET, _EXPONENTIATE)

    def get_default_covariance(self, options: Mapping[str, Any]) -> str:
        return "hc1"
