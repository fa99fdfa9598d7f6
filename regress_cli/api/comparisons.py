"""Fitting several equations on their common rows: as a system, or side by side."""

from collections.abc import Sequence

from regress_cli.api.request import Request
from regress_cli.api.validation import is_applicable
from regress_cli.covariance.registry import COVARIANCES
from regress_cli.covariance.scores import CovarianceSpec
from regress_cli.data.filters import FilteredSample
from regress_cli.errors import format_count, quote_text
from regress_cli.formula.hypotheses import UnknownCoefficientError
from regress_cli.inference.residuals import compute_covariance
from regress_cli.inference.wald import compute_standard_errors
from regress_cli.models.base import EquationEstimator, PeriodEstimator, SystemEstimator
from regress_cli.models.frame import FittedModel, FittedSystem
from regress_cli.models.frame_builder import EquationSample, FrameBuilder
from regress_cli.results.builder import build_result
from regress_cli.results.comparison import build_comparison
from regress_cli.results.period_builder import build_period_result
from regress_cli.results.system_builder import build_system_result
from regress_cli.schema import ComparisonRecord, ResultRecord
lazy from regress_cli.formula.coefficient_functions import split_estimate


def _select_equations(
    request: Request, builder: FrameBuilder, rows: FilteredSample
) -> tuple[FilteredSample, list[EquationSample]]:
    """With --panel, a system has an equation for each unit."""
    equations = builder.select_equations(builder.bound.formulas, rows)
    has_system = any(isinstance(spec.estimator, SystemEstimator) for spec in request.specs)
    if has_system and builder.bound.sort_keys.panel:
        return builder.split_by_unit(equations[0])
    return equations[0].rows, equations


def fit_system(
    request: Request, builder: FrameBuilder, rows: FilteredSample, group: int
) -> tuple[ResultRecord, FittedSystem]:
    [spec], (rows, equations) = request.specs, _select_equations(request, builder, rows)
    assert isinstance(spec.estimator, SystemEstimator)
    system = spec.estimator.fit_system(builder.build_frames(spec, equations))
    is_compared, with_matrix = request.inherits_quantities, request.needs_covariance_matrix
    return build_system_result(system, rows, group, is_compared, with_matrix), system


def fit_comparison(
    request: Request, builder: FrameBuilder, rows: FilteredSample, group: int
) -> tuple[ComparisonRecord, None]:
    common_rows, equations = _select_equations(request, builder, rows)
    records, ols_models = list[ResultRecord](), dict[str, FittedModel]()
    for spec in request.specs:
        applicable = [each for each in equations if is_applicable(request, spec, each.formula)]
        frames = builder.build_frames(spec, applicable)
        if isinstance(spec.estimator, SystemEstimator):
            system, with_matrix = spec.estimator.fit_system(frames), request.needs_covariance_matrix
            records.append(build_system_result(system, common_rows, group, True, with_matrix))
        elif isinstance(spec.estimator, PeriodEstimator):
            fits = map(spec.estimator.fit_periods, frames)
            records += [build_period_result(each, group, is_compared=True) for each in fits]
        elif isinstance(spec.estimator, EquationEstimator):
            for model in map(spec.estimator.fit_equation, frames):
                records.append(build_result(model, group, is_compared=True))
                if spec.estimator.name == "ols" and not request.chooses_methods:
                    ols_models[model.frame.formula.name] = model
    if request.chooses_methods:
        names = [equation.formula.name for equation in equations]
        records.sort(key=lambda record: names.index(record.name or record.response))
    validate_quantities(records, request.specs[0].tests, request.specs[0].estimates)

    def compute_robust_errors(name: str, covariance: str) -> Sequence[float] | None:
        if name not in ols_models:
            return None
        spec = CovarianceSpec(COVARIANCES[covariance])
        summary = compute_covariance(ols_models[name].solution, spec)
        return list(compute_standard_errors(summary.covariance.root).tolist())

    notes, labels = (
        _describe_lost_rows(builder, rows, common_rows),
        builder.data.get_group_labels(group),
    )
    return build_comparison(records, compute_robust_errors, notes, labels), None


def validate_quantities(
    records: Sequence[ResultRecord], tests: Sequence[str], estimates: Sequence[str]
) -> None:
    """Each of `tests` and `estimates` must be in at least one of `records`."""
    tested = {test.hypothesis for record in records for test in record.tests}
    estimated = {name for record in records for name in record.estimates}
    missing = [text for text in tests if text.strip() not in tested]
    missing += [text for text in estimates if split_estimate(text)[0] not in estimated]
    for text in missing:
        raise UnknownCoefficientError(f"{quote_text(text)} names a coefficient that no model has")


def _describe_lost_rows(
    builder: FrameBuilder, rows: FilteredSample, common_rows: FilteredSample
) -> list[str]:
    common_count = common_rows.sample.row_count
    if common_count == rows.sample.row_count:
        return []
    samples = (builder.select_complete_rows([formula], rows) for formula in builder.bound.formulas)
    lost_count = max(each.sample.row_count for each in samples) - common_count
    note = (
        f"All models start from the {format_count(common_count, 'row')} complete in all of them, "
        f"which costs up to {format_count(lost_count, 'row')} that one alone could use."
    )
    return [note] if lost_count else []
