"""Absorbed effects in a record, and as a table."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import UsageError, format_list
from regress_cli.formula.terms import format_term, format_term_source
from regress_cli.inference import effect_values
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.schema import EffectValues, ResultRecord


def add_effect_values(record: ResultRecord, model: FittedModel) -> ResultRecord:
    """`record` with the values of the effects that `model` absorbed, if any."""
    frame, info, problem = model.frame, record.design_info, model.solution.problem
    if not (problem.absorbed and info) or info.effects:
        return record
    formula, block = frame.formula, problem.sample.read_all()
    terms = list(zip(formula.effects, formula.effect_slopes, strict=True))
    effects = frame.build_effects()
    values = effect_values.recover_values(problem.absorbed, effects, model.solution.contrast)
    values = effect_values.normalize_values(values, effects)
    # With no collinearity but the shared constant, every combination of levels is estimable.
    rank = problem.absorbed.rank
    nullity = sum(effect.column_count for effect in effects) - rank.value
    null_vectors = []
    if nullity >= len(effects) or not rank.is_exact:
        null_vectors = effect_values.draw_null_vectors(problem.sample, effects)
    frequency = frame.weights.frequency(block) if frame.weights.frequency else None
    saved, sources = [], []
    for index, ((term, slopes), effect) in enumerate(zip(terms, effects, strict=True)):
        name, slope_sources = format_term(term), ", ".join(node.source for node in slopes)
        sources.append(format_term_source(term) + (f"[{slope_sources}]" if slopes else ""))
        rows = np.empty(effect.level_count, np.intp)  # one row of each level
        rows[effect.codes] = np.arange(block.row_count)
        saved.append(
            EffectValues(
                [name, *(f"{name}[{node.display_name}]" for node in slopes)],
                [_list_labels(frame, node.key, block[node.key][rows]) for node in term],
                values[index].tolist(),
                np.bincount(effect.codes, frequency).astype(int).tolist(),
                null_vectors[index].tolist() if null_vectors else [],
            )
        )
    info = replace(
        info,
        formula=f"{info.formula} | {' + '.join(sources)}",
        learned=frame.evaluator.transform_states,
        effects=saved,
    )
    warnings = _explain_collinearity(record) if nullity >= len(effects) else []
    return replace(record, design_info=info, warnings=[*record.warnings, *warnings])


def _list_labels(frame: ModelFrame, key: ColumnKey, codes: Array) -> list[str]:
    labels = frame.data.dataset.get_labels(key)
    assert labels is not None
    return labels.text.gather(codes).to_list()


def _explain_collinearity(record: ResultRecord) -> list[str]:
    return [
        f"the values of {format_list(record.effects)} are one solution of many, because effects "
        "are nested, disconnected or collinear with a slope; their sum in each row is unique"
    ]


def iter_effect_tables(record: ResultRecord) -> Iterator[pl.DataFrame]:
    """A table for the intercepts of each effect, and one for each of its slopes."""
    effects = record.design_info.effects if record.design_info else []
    if record.effects and not effects:
        raise UsageError("the result has no values of its effects; fit it with --save-effects")
    for effect in effects:
        labels = pl.DataFrame(effect.levels, orient="col")
        levels = labels.select(pl.concat_str(pl.all(), separator=":")).to_series()
        for name, estimates in zip(effect.names, effect.estimates, strict=True):
            columns = {"effect": name, "level": levels, "estimate": estimates, "nobs": effect.nobs}
            yield pl.DataFrame({"equation": record.name or record.response, **columns})
