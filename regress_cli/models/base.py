"""The interface of an estimator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

lazy from msgspec.structs import replace

from regress_cli.declarations import Component, Feature
lazy from regress_cli.covariance.base import CovarianceEstimator
lazy from regress_cli.formula.parser import Formula
lazy from regress_cli.inference.residuals import ResidualSummary, compute_covariance
lazy from regress_cli.models.cross_sections import CrossSections
lazy from regress_cli.models.frame import FittedModel, FittedSystem, ModelFrame
lazy from regress_cli.models.spec import BoundSpec, ModelSpec
lazy from regress_cli.schema import Diagnostics, ResultRecord


class Estimator(Component, ABC):
    """A command, and a method of `compare`. The subclass's docstring is its help text.

    WINDOWS in `supports` declares plain weighted least squares, which is then also solved for
    many groups at once.
    """

    examples: ClassVar[str]
    needs_instruments: ClassVar[bool] = False
    is_nonlinear: ClassVar[bool] = False

    def get_default_covariance(self, options: Mapping[str, Any]) -> str:
        return "classical"

    def accepts_covariance(self, covariance: type[CovarianceEstimator]) -> bool:
        return True

    def is_serial(self, spec: ModelSpec) -> bool:
        """Whether it needs the distances between rows in time."""
        return False

    def uses_panel(self, spec: ModelSpec) -> bool:
        return False

    def find_conflicts(self, spec: ModelSpec, features: set[Feature]) -> Iterator[str]:
        """Error messages for options that do not combine, before any input is opened."""
        return iter(())

    def find_formula_conflicts(self, spec: ModelSpec, bound: BoundSpec) -> Iterator[str]:
        """Error messages for the formulas, once the input's headers have resolved them."""
        return iter(())

    def prepare_formulas(self, formulas: Sequence[Formula]) -> list[Formula]:
        """In a comparison, an estimator without instruments fits the structural equation."""
        if Feature.INSTRUMENTS in self.supports:
            return list(formulas)
        return [replace(formula, instrumented=(), instruments=()) for formula in formulas]


class EquationEstimator(Estimator):
    @abstractmethod
    def fit_equation(self, frame: ModelFrame) -> FittedModel: ...

    def compute_covariance(self, model: FittedModel) -> ResidualSummary:
        return compute_covariance(model.solution, model.frame.covariance)

    def run_diagnostics(
        self, model: FittedModel, residuals: ResidualSummary, diagnostics: Diagnostics
    ) -> tuple[Diagnostics, list[str]]:
        """`diagnostics` with the estimator's own tests added, and warnings about them."""
        return diagnostics, []

    def finish_record(self, record: ResultRecord, model: FittedModel) -> ResultRecord:
        """`record` describes the last least-squares step; an estimator may restate it."""
        return record


class PeriodEstimator(Estimator):
    """Fits each period of --time separately, so the rows of a period need no order."""

    @abstractmethod
    def fit_periods(self, frame: ModelFrame) -> CrossSections: ...


class SystemEstimator(Estimator):
    @abstractmethod
    def fit_system(self, frames: Sequence[ModelFrame]) -> FittedSystem: ...
