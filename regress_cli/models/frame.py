"""What an estimator receives, and what it returns."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from regress_cli.arrays import combine_codes
from regress_cli.covariance.scores import CovarianceSpec, Effect
from regress_cli.data.filters import FilteredSample
from regress_cli.data.indexing import IndexedDataset
from regress_cli.data.sample import BlockFunction, Sample
from regress_cli.formula.design_matrix import Design
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.hypotheses import CoefficientIndex
from regress_cli.formula.parser import Formula
from regress_cli.formula.sparse_rows import select_row_builder
from regress_cli.io.options import InputOptions
from regress_cli.linalg.constraints import Constraints
from regress_cli.models.spec import ModelSpec
from regress_cli.schema import ErrorModel
from regress_cli.solvers.fixed_effects import absorb_effects
from regress_cli.solvers.least_squares import LeastSquaresFit
from regress_cli.solvers.problem import LeastSquaresProblem, RFactor, Weights
lazy from regress_cli.inference.families import Family
lazy from regress_cli.solvers.system import SystemFit


class ModelFrame(Struct, frozen=True):
    """One equation on the rows that it can use."""

    spec: ModelSpec
    options: Mapping[str, Any]  # those of `spec`, with columns and expressions resolved
    input_options: InputOptions
    data: IndexedDataset
    formula: Formula
    rows: FilteredSample
    evaluator: Evaluator
    design: Design
    weights: Weights
    input_warnings: list[str]
    r_factor: RFactor | None = None  # of `build_problem()`, where several responses shared a pass

    @property
    def sample(self) -> Sample:
        return self.rows.sample

    @property
    def covariance(self) -> CovarianceSpec:
        spec, response = self.spec, self.formula.response
        lags = [0, *(key.lag for key in (response.get_keys() if response else ()))]
        context = {"is_default": spec.is_default_covariance, "overlap": max(lags) - min(lags)}
        return CovarianceSpec(spec.covariance, {**self.options, **context})

    def build_problem(self) -> LeastSquaresProblem:
        """The weighted least-squares problem, with any effects absorbed."""
        rows = select_row_builder(self.design, self.sample.row_count)
        problem = LeastSquaresProblem(self.sample, self.design.width, rows, self.weights)
        return absorb_effects(problem, self.build_effects()) if self.formula.effects else problem

    def build_effects(self) -> list[Effect]:
        if not self.formula.effects:
            return []
        block = self.sample.read_all()
        return [
            Effect(
                *combine_codes([block[node.key] for node in term]),
                tuple(self.evaluator.compile_slope(node)(block) for node in slopes),
            )
            for term, slopes in zip(self.formula.effects, self.formula.effect_slopes, strict=True)
        ]


class FittedModel(Struct, frozen=True, dict=True):
    frame: ModelFrame
    solution: LeastSquaresFit
    constraints: Constraints | None = None
    errors: ErrorModel | None = None
    first_step: LeastSquaresFit | None = None  # OLS before feasible GLS; 2SLS before LIML or GMM
    notes: tuple[str, ...] = ()
    family: Family | None = None  # of a generalized linear model, whose last step is `solution`
    linear_predictor: BlockFunction | None = None  # of that model, with its offset and effects
    variant: str = ""  # of the estimator, such as "liml"

    @cached_property
    def coefficient_index(self) -> CoefficientIndex:
        design = self.frame.design
        names = dict.fromkeys(design.names[index] for index in self.solution.kept_indices)
        omitted = [name for name in design.regressor_names if name not in names]
        aliases = self.frame.formula.aliases
        return CoefficientIndex(list(names), omitted, design.get_term_columns(), aliases)

    def make_mean_function(self) -> BlockFunction | None:
        """The fitted means of a generalized linear model."""
        family, predictor = self.family, self.linear_predictor
        return (lambda b: family.compute_mean(predictor(b))) if family and predictor else None

    def count_effect_levels(self) -> dict[str, int]:
        """The level count of each absorbed effect, by its name in the formula."""
        absorbed = self.solution.problem.absorbed
        counts = absorbed.level_counts if absorbed else ()
        return dict(zip(self.frame.formula.format_effects(), counts, strict=True))

    def list_effect_notes(self) -> list[str]:
        absorbed = self.solution.problem.absorbed
        if not absorbed or absorbed.rank.is_exact:
            return []
        return [
            f"The absorbed effects count as {absorbed.rank.value:,} parameters, an upper bound on "
            "their rank, so the standard errors may be too large."
        ]


class FittedSystem(Struct, frozen=True):
    equations: list[FittedModel]  # each one's first-step fit
    solution: SystemFit
    constraints: Constraints | None
