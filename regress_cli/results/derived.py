"""Adding the functions of the coefficients, --estimate and --margins, to a record."""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import Reference
from regress_cli.errors import ModelError, UsageError, format_count, format_list, quote_text
from regress_cli.formula.coefficient_functions import evaluate_estimate, split_estimate
from regress_cli.formula.hypotheses import CoefficientIndex, UnknownCoefficientError
from regress_cli.formula.margin_variables import MarginRequest, is_regressor, list_step_terms
from regress_cli.inference.delta_method import Linearization, apply_delta_method
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.models.margins import Predictor, iter_margins
from regress_cli.results.record_parts import compute_aliases
from regress_cli.schema import ResultRecord
lazy from regress_cli.results.event_study import Aggregation

type Equations = Mapping[str, tuple[CoefficientIndex, Predictor]]  # a single one is named ""


def describe_model(model: FittedModel, coefficients: Array) -> tuple[CoefficientIndex, Predictor]:
    """An entry of `Equations`. In a system, `coefficients` (k,) are not those of `model`."""
    kept, nonlinear_model = model.solution.kept_indices, model if model.family else None
    predictor = Predictor(model.frame, coefficients, kept, compute_aliases(model), nonlinear_model)
    return model.coefficient_index, predictor


def add_derived(
    record: ResultRecord,
    equations: Equations,
    root: Array,
    reference: Reference,
    is_compared: bool,
    aggregation: Aggregation | None = None,
) -> ResultRecord:
    """`root` (k, r) is that of the covariance of all the equations' coefficients.

    In a comparison, a quantity goes only to the models that have its coefficients or variable.
    """
    indices = {name: index for name, (index, _) in equations.items()}
    predictors = {name: predictor for name, (_, predictor) in equations.items()}
    frame = next(iter(predictors.values())).frame
    coefficients = np.concatenate([each.coefficients for each in predictors.values()])
    functions: dict[str, Linearization] = {}
    for text in frame.spec.estimates:
        if (name := split_estimate(text)[0]) in functions or name in record.estimates:
            raise UsageError(f"two estimates are named {quote_text(name)}; rename one")
        try:
            if aggregation:
                index, matrix = aggregation.append_att()
                value, gradient = evaluate_estimate(text, {"": index}, matrix @ coefficients)
                functions[name] = value, gradient @ matrix
            else:
                functions[name] = evaluate_estimate(text, indices, coefficients)
        except UnknownCoefficientError:
            if not is_compared:
                raise
    estimates = apply_delta_method(functions, root, reference, record.alpha)
    record = replace(record, estimates=record.estimates | estimates)
    if not frame.spec.margins:
        return record
    progress.start_stage("Computing margins")
    request: MarginRequest = frame.options["margins"]
    margins, notes = _compute_margins(predictors, request, len(coefficients))
    functions = {name: margin for name, margin in margins.items() if margin}
    warnings = []
    if unidentified := [name for name in margins if name not in functions]:
        warnings = [
            f"no margin for {format_list(unidentified)}: it depends on an omitted coefficient; "
            "remove the collinear terms"
        ]
        if not (functions or is_compared):
            raise ModelError(warnings[0])
    notes = [*_iter_notes(record, frame, request), *notes] if functions else []
    return replace(
        record,
        margins=apply_delta_method(functions, root, reference, record.alpha),
        notes=[*record.notes, *dict.fromkeys(notes)],
        warnings=[*record.warnings, *warnings],
    )


def _compute_margins(
    predictors: Mapping[str, Predictor], request: MarginRequest, coefficient_count: int
) -> tuple[dict[str, Linearization | None], list[str]]:
    """Each margin by its label, None if it is not identified; and notes on the terms."""
    results: dict[str, Linearization | None] = {}
    notes, stop = list[str](), 0
    for equation, predictor in predictors.items():
        frame, start, stop = predictor.frame, stop, stop + len(predictor.coefficients)
        notes += request.list_notes(frame.formula)
        for name in (name for name in request.variables if is_regressor(frame.formula, name)):
            margins = list(iter_margins(frame, name, request.settings))
            if not margins:  # a category with one level
                results[name] = None
                continue
            for margin, result in zip(margins, predictor.average_margins(margins), strict=True):
                if margin.baseline is None and (steps := list_step_terms(frame.formula, name)):
                    if result and not result[1].any():
                        raise UsageError(
                            f"--margins: {steps[0]} is a step function of {name}, which has no "
                            "slope; name the category with --define, and ask for its margins"
                        )
                    notes.append(f"Margins of {name} exclude the jumps of {', '.join(steps)}.")
                label = f"[{equation}]{margin.label}" if equation else margin.label
                padding = (start, coefficient_count - stop)
                results[label] = result and (result[0], np.pad(result[1], padding))
    return results, notes


def _iter_notes(record: ResultRecord, frame: ModelFrame, request: MarginRequest) -> Iterator[str]:
    settings = ", ".join(f"{name} = {value}" for name, value in request.settings.items())
    kind = "weighted averages" if frame.spec.weights else "averages"
    yield f"Margins are {kind} over the rows used{settings and f', at {settings}'}."
    if count := record.rows.dropped.get("separated"):
        yield f"Margins exclude {format_count(count, 'row')} predicted perfectly, of slope zero."
    if frame.spec.estimator.is_nonlinear and frame.formula.effects:
        yield (
            "Margins have standard errors that let absorbed effects move with the coefficients, "
            "but exclude the effects' own sampling error, so they may be too small."
        )
