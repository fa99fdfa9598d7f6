"""Forecasts for the new rows that lack a response, in place of their plain predictions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from regress_cli.api.saved_equations import SavedEquation
from regress_cli.arrays import Array
from regress_cli.data.dataset import Dataset
from regress_cli.data.indexing import IndexedDataset
from regress_cli.data.sample import ROW, Block
from regress_cli.errors import UsageError, format_count, format_list
from regress_cli.formula.design_matrix import build_design
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.nodes import Node
from regress_cli.formula.parser import Formula
from regress_cli.formula.recursion import (
    RecursiveEquation,
    build_recursion,
    find_components,
    list_exogenous_keys,
)
from regress_cli.inference.prediction import PREDICTION_COLUMNS, Predictor
from regress_cli.inference.recursive_forecast import ForecastModel, Recursion
from regress_cli.io.options import InputOptions
from regress_cli.models.spec import BoundSpec
from regress_cli.results.fan_chart import FanChart
from regress_cli.results.row_table import RowValues

_BLANK_FORECAST = (
    "no forecast for {}: a regressor, or an earlier period that the model needs, is missing"
)
_NO_RECURSION = (
    "no forecast for {}: a nonlinear model, or one with absorbed effects, needs observed values of "
    "every regressor and lag"
)
_BLANK_INTERVALS = (
    "intervals are blank in {}: the covariance between the equations is unknown; fit them with sur"
)
_NO_RESIDUAL = (
    "no AR error is carried into {}, which follow no residual; pred_low and pred_high are blank"
)


class Forecaster:
    """`formulas` and `responses` are bound to the new rows, and keyed by their saved text."""

    def __init__(
        self,
        formulas: Mapping[str, Formula],
        responses: Mapping[str, Node],
        options: InputOptions,
        alpha: float,
        has_plot: bool,
    ) -> None:
        self._formulas, self._responses, self._options = formulas, responses, options
        self._alpha, self._row_counts = alpha, Counter[str]()  # by warning
        self.fan_chart = FanChart(alpha) if has_plot else None
        self.has_ar_forecasts = False

    def list_warnings(self) -> list[str]:
        counts = self._row_counts.items()
        return [text.format(format_count(count, "row")) for text, count in counts if count]

    def _build_recursion(
        self, saved: Sequence[SavedEquation], dataset: Dataset
    ) -> list[RecursiveEquation]:
        return build_recursion(
            [self._formulas[each.equation.design_info.formula] for each in saved],
            [self._responses.get(each.response_source) for each in saved],
            Evaluator(dataset.labels, self._options),
        )

    def validate_horizon(
        self, saved: Sequence[SavedEquation], dataset: Dataset, bound: BoundSpec, horizon: int
    ) -> None:
        """Raises UsageError if `horizon` appended periods need a column that is unknown there."""
        namespace, known = bound.namespace, {key.name for key in bound.sort_keys.keys}
        keys = [*list_exogenous_keys(self._build_recursion(saved, dataset))]
        offsets = [node for node in bound.arguments.values() if isinstance(node, Node)]
        for formula in (self._formulas[each.equation.design_info.formula] for each in saved):
            nodes = chain(offsets, *formula.effects, *formula.effect_slopes)
            keys += [key for node in nodes for key in node.get_keys()]
        needed = (
            part.name
            for key in keys
            for part in namespace.expand_keys([key._replace(lag=0)])
            if key.lag + part.lag < horizon and not namespace.get_derivation(part.name)
        )
        if unknown := dict.fromkeys(name for name in needed if name not in known):
            raise UsageError(
                f"--horizon {horizon} needs future values of {format_list(unknown)}; instead, add "
                "rows to the input with those values and a blank response"
            )

    def forecast_group(
        self,
        data: IndexedDataset,
        group: int,
        saved: Sequence[SavedEquation],
        predictions: Sequence[Iterator[RowValues]],
    ) -> list[Iterator[RowValues]]:
        """`predictions`, one for each of `saved`, with the forecasts merged in."""
        block = data.get_rows(group).sample.read_all()
        order = np.argsort(block[ROW])
        values = np.full((len(saved), len(PREDICTION_COLUMNS), block.row_count), np.nan)
        for index, parts in enumerate(predictions):
            for rows, part in parts:
                values[index][:, order[block[ROW].searchsorted(rows, sorter=order)]] = part
        equations = self._build_recursion(saved, data.dataset)
        is_recursive = np.zeros(len(saved), bool)
        for indices in find_components(equations):
            if any(equations[i].inputs or (saved[i].rho and equations[i].states) for i in indices):
                is_recursive[indices] = True
                if not all(saved[i].supports_recursion for i in indices):
                    continue
                models = {i: self._build_model(saved[i], equations[i], data) for i in indices}
                rows, forecasts = self._forecast_component(
                    models, [saved[i] for i in indices], block
                )
                values[np.ix_(indices, range(len(PREDICTION_COLUMNS)), rows)] = forecasts
        evaluator = Evaluator(data.dataset.labels, self._options)
        for index, each in enumerate(saved):
            node = self._responses.get(each.response_source)
            actual = (
                evaluator.compile_numeric(node)(block) if node else np.full(block.row_count, np.nan)
            )
            if is_recursive[index]:
                self._count_blanks(each, equations[index], block, values[index])
            if self.fan_chart:
                name, columns = each.equation.response, np.vstack([actual, values[index]])
                self.fan_chart.add_series(data, group, block, name, columns)
        return [iter([(block[ROW], each)]) for each in values]

    def _count_blanks(
        self, saved: SavedEquation, equation: RecursiveEquation, block: Block, values: Array
    ) -> None:
        """Among the rows that lack a current value of the response's columns."""
        keys = equation.states[0].node.get_keys() if equation.states else []
        is_missing = np.zeros(block.row_count, bool)
        for column in (block[key._replace(lag=0)] for key in keys):
            is_missing |= np.isnan(column) if column.dtype.kind == "f" else column < 0
        is_blank = np.isnan(values[:, is_missing])
        warning = _BLANK_FORECAST if saved.supports_recursion else _NO_RECURSION
        self._row_counts[warning] += int(is_blank[0].sum())
        if saved.rho and saved.innovation_variance is not None:
            self._row_counts[_NO_RESIDUAL] += int((is_blank[-1] & ~is_blank[1]).sum())
            self.has_ar_forecasts |= bool(is_missing.any())

    def _build_model(
        self, saved: SavedEquation, equation: RecursiveEquation, data: IndexedDataset
    ) -> ForecastModel:
        info, variance = saved.equation.design_info, saved.innovation_variance
        evaluator = Evaluator(data.dataset.labels, self._options, info.learned)
        return ForecastModel(
            equation,
            build_design(equation.formula, evaluator, info.levels),
            evaluator,
            Predictor(saved.equation, self._alpha),
            np.array(saved.rho),
            np.nan if variance is None else variance,
            saved.record.nobs,
        )

    def _forecast_component(
        self, models: Mapping[int, ForecastModel], saved: Sequence[SavedEquation], block: Block
    ) -> tuple[Array, Array]:
        """Row indices (n,), and the PREDICTION_COLUMNS (J, 5, n) of J coupled equations."""
        joint = _get_joint_covariances(saved)
        with np.errstate(all="ignore"):
            forecasts = Recursion(models, block).compute_forecasts(
                joint[0] if joint else np.eye(len(saved))
            )
        bounds = np.cumsum([len(m.predictor.coefficients) + len(m.rho) for m in models.values()])
        columns = []
        for index, model in enumerate(models.values()):
            gradients = forecasts.gradients[index].T
            parts = np.split(gradients, bounds[:-1])
            own, by_rho = np.split(parts.pop(index), [len(model.predictor.coefficients)])
            if joint:
                variances = ((joint[1] @ gradients) * gradients).sum(axis=0)
            else:
                variances = model.predictor.compute_variances(own)
                variances += (_compute_rho_covariance(model) @ by_rho * by_rho).sum(axis=0)
                if parts:
                    uses_others = np.vstack(parts).any(axis=0)
                    variances[uses_others] = np.nan
                    self._row_counts[_BLANK_INTERVALS] += int(uses_others.sum()) * (index == 0)
            means, errors = forecasts.means[index], forecasts.error_variances[index]
            columns.append(model.predictor.build_intervals(means, own, variances, errors))
        return forecasts.rows, np.array(columns)


def _get_joint_covariances(saved: Sequence[SavedEquation]) -> tuple[Array, Array] | None:
    """The errors' correlation and the coefficients' covariance, within one system."""
    record = saved[0].record
    sizes = [len(equation.coefficients) for equation in record.equations.values()]
    if len(saved) == 1 or not sizes or any(each.record is not record for each in saved):
        return None
    indices = [list(record.equations).index(each.name) for each in saved]
    is_kept = np.isin(np.repeat(np.arange(len(sizes)), sizes), indices)
    correlation = np.array(record.residual_correlation, float)[np.ix_(indices, indices)]
    return correlation, np.array(record.covariance.matrix, float)[np.ix_(is_kept, is_kept)]


def _compute_rho_covariance(model: ForecastModel) -> Array:
    """The asymptotic covariance (p, p) of rho, by the formula of Galbraith and Galbraith (1974)."""
    distances = np.subtract.outer(*[np.arange(len(model.rho))] * 2)
    first = np.tril(np.append(1, -model.rho)[distances])
    second = np.tril(model.rho[::-1][distances])
    return np.asarray((first @ first.T - second @ second.T) / model.nobs)
