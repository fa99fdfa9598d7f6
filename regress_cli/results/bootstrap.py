"""Adding the wild bootstrap to a record."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.formula.hypotheses import Hypothesis
from regress_cli.inference.bootstrap import WildBootstrap
from regress_cli.inference.wald import combine_hypotheses
from regress_cli.models.frame import FittedModel
from regress_cli.schema import ResultRecord
lazy from regress_cli.results.event_study import Aggregation


def add_bootstrap(
    record: ResultRecord,
    model: FittedModel,
    hypotheses: Sequence[Hypothesis],
    aggregation: Aggregation | None,
) -> ResultRecord:
    """For each coefficient, `att` and one-equation test that has a standard error."""
    progress.start_stage("Bootstrapping")
    spec, terms = model.frame.spec, model.frame.options.get("cluster", [None])
    assert spec.bootstrap is not None
    bootstrap = WildBootstrap(
        model.solution, terms[0], spec.bootstrap.draw_count, spec.bootstrap.seed
    )
    coefficients, tests = dict(record.coefficients), list(record.tests)
    estimates = dict(record.estimates)
    if aggregation and aggregation.att.any() and (att := estimates["att"]).std_error:
        result = bootstrap.run_test(aggregation.att[0], 0, spec.alpha)
        estimates["att"] = replace(att, bootstrap=result)
    contrasts = aggregation.matrix if aggregation else np.eye(len(coefficients))
    for contrast, (name, each) in zip(contrasts, coefficients.items(), strict=True):
        if each.std_error:
            coefficients[name] = replace(
                each, bootstrap=bootstrap.run_test(contrast, 0, spec.alpha)
            )
    for index, (hypothesis, test) in enumerate(zip(hypotheses, tests, strict=True)):
        if test.df == 1:
            [contrast], [value] = combine_hypotheses([hypothesis], model.constraints)
            tests[index] = replace(test, bootstrap=bootstrap.run_test(contrast, value, spec.alpha))
    notes = [*record.notes, bootstrap.description]
    return replace(record, coefficients=coefficients, estimates=estimates, tests=tests, notes=notes)
