"""Multi-step forecasts of equations that lag their responses or have AR errors.

Each period maps lagged states and new innovations to states. That map is linearized, and the
errors' covariances and the gradients in the parameters are carried through it. For a linear model
this equals the psi weights of Box and Jenkins (1970) plus the delta method (Lütkepohl 2005, 3.5).
All series, and all runs of missing responses, advance together.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array, compute_run_offsets, find_run_starts
from regress_cli.data.sample import Block, BlockFunction, ColumnKey
from regress_cli.errors import ModelError
from regress_cli.formula.design_matrix import Design
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.recursion import RecursiveEquation
from regress_cli.inference.forecast_grid import PeriodGrid
from regress_cli.inference.prediction import Predictor

_RELATIVE_STEP = 1e-5  # of central differences
_BATCH_CELLS = 2**21


class ForecastModel(Struct, frozen=True):
    """`design` is that of `equation.formula`. An unknown innovation `variance` is NaN."""

    equation: RecursiveEquation
    design: Design
    evaluator: Evaluator
    predictor: Predictor
    rho: Array
    variance: float
    nobs: int


class Forecasts(Struct, frozen=True):
    """For n rows of a block, and each of J equations."""

    rows: Array  # (n,)
    means: Array  # (J, n)
    gradients: Array  # (J, n, parameters): each equation's coefficients, then its rho
    error_variances: Array  # (J, n), from the innovations


class _GatheredBlock(Block):
    """The `rows` of `source`, which may repeat, with the columns `inputs` beside them."""

    def __init__(self, source: Block, rows: Array, inputs: Mapping[ColumnKey, Array]) -> None:
        super().__init__({}, rows, 0)
        self._source, self._inputs = source, inputs

    def _read_column(self, key: ColumnKey) -> Array:
        return self._inputs[key] if key in self._inputs else self._source[key][self._rows]


class Recursion:
    """The states of an equation are its prediction, its AR error, and its response's chain."""

    def __init__(self, models: Mapping[int, ForecastModel], block: Block) -> None:
        self._models, self._block = list(models.values()), block
        self._grid = grid = PeriodGrid(block, any(len(m.rho) for m in self._models))
        sizes = [2 + len(model.equation.states) for model in self._models]
        *self._offsets, self._state_count = np.cumsum([0, *sizes]).tolist()
        offsets = dict(zip(models, self._offsets, strict=True))
        # Each input is a state and a lag. An observed input is not read from the states.
        self._inputs: dict[ColumnKey, tuple[int, int]] = {}
        self._observed_inputs: dict[ColumnKey, Array] = {}
        self._states = np.full((self._state_count, grid.size + 1), np.nan)  # index -1 is no cell
        self._operands: list[list[list[BlockFunction]]] = []
        for model, offset in zip(self._models, self._offsets, strict=True):
            compile_node, states = model.evaluator.compile_numeric, model.equation.states
            for key, each in model.equation.inputs.items():
                self._inputs[key] = (offsets[each.equation] + 2 + each.index, each.lag)
                self._observed_inputs[key] = grid.expand_rows(compile_node(each.node)(block))
            for lag in range(1, len(model.rho) + 1):
                self._inputs[_get_error_key(offset, lag)] = (offset + 1, lag)
            for index, state in enumerate(states):
                values = grid.expand_rows(compile_node(state.node)(block))
                self._states[offset + 2 + index, :-1] = values
            self._operands.append([list(map(compile_node, state.operands)) for state in states])
        self._max_lag = max((lag for _, lag in self._inputs.values()), default=0)
        self._follows_residual = np.zeros((len(models), grid.size), bool)

    def _find_pending_cells(self) -> Array:
        """Those that lack a response or an input; and, for AR errors, the residuals before them."""
        grid, is_known = self._grid, ~np.isnan(self._states[:, :-1])
        is_pending = np.zeros(grid.size, bool)
        for values in self._observed_inputs.values():
            is_pending |= np.isnan(values)
        for index, (model, offset) in enumerate(zip(self._models, self._offsets, strict=True)):
            if not model.equation.states:
                continue
            is_pending |= ~is_known[offset + 2]
            if len(model.rho):
                rows = _GatheredBlock(self._block, grid.rows, self._observed_inputs)
                has_residual = is_known[offset + 2] & np.isfinite(
                    model.design.build_rows(rows)
                ).all(axis=0)
                self._follows_residual[index] = grid.find_successors(has_residual)
                is_pending |= ~has_residual
        has_state = is_known.any(axis=0)
        is_pending &= has_state | grid.find_successors(has_state)
        cells = np.flatnonzero(is_pending)
        for lag in range(1, max(len(model.rho) for model in self._models) + 1):
            earlier = grid.find_lagged_cells(cells, lag)
            is_pending[earlier[earlier >= 0]] = True
        return np.flatnonzero(is_pending)

    def _advance_states(
        self, cells: Array, inputs: Array, shifts: Array, innovations: Array
    ) -> tuple[Array, list[Array]]:
        """The states (m, n) and regressors. `shifts` (J, n) are added to the fitted values."""
        columns = dict(zip(self._inputs, inputs, strict=True))
        block = _GatheredBlock(self._block, self._grid.rows[cells], columns)
        states, regressors = self._states[:, cells], []
        for index, (model, offset) in enumerate(zip(self._models, self._offsets, strict=True)):
            rows = model.design.build_rows(block)
            regressors.append(rows[model.predictor.estimated])
            fitted = model.predictor.coefficients @ regressors[-1] + shifts[index]
            fitted[~(self._grid.has_row[cells] & model.predictor.is_estimable(rows))] = np.nan
            error = innovations[index]
            if len(model.rho) and model.equation.states:
                lagged = [columns[_get_error_key(offset, k + 1)] for k in range(len(model.rho))]
                residual, carried = (
                    states[offset + 2] - fitted,
                    error + model.rho @ np.array(lagged),
                )
                states[offset + 1] = np.where(np.isfinite(residual), residual, carried)
                is_carried = np.isnan(states[offset + 2]) & self._follows_residual[index, cells]
                error = np.where(is_carried, carried, error)
            value = states[offset] = fitted + error
            for position, state in enumerate(model.equation.states):
                if state.invert:
                    value = state.invert(
                        value, *(f(block) for f in self._operands[index][position])
                    )
                observed = states[offset + 2 + position]
                value = states[offset + 2 + position] = np.where(
                    np.isnan(observed), value, observed
                )
        return np.where(np.isfinite(states), states, np.nan), regressors

    def _linearize(self, cells: Array) -> tuple[Array, Array, Array]:
        """Stores the states. Returns their derivatives in the inputs (n, m, q), in the innovations
        (n, m, J), and, with the inputs fixed, in the parameters (n, m, parameters)."""
        count, input_count, equation_count = len(cells), len(self._inputs), len(self._models)
        point = np.zeros((input_count + 2 * equation_count, count))
        is_state = np.ones(point.shape, bool)
        for index, (key, (state, lag)) in enumerate(self._inputs.items()):
            point[index] = self._states[state, self._grid.find_lagged_cells(cells, lag)]
            if (observed := self._observed_inputs.get(key)) is not None:
                is_state[index] = np.isnan(observed[cells])
                point[index] = np.where(is_state[index], point[index], observed[cells])
        scales = np.array([m.variance**0.5 if m.variance > 0 else 1.0 for m in self._models])
        steps = _RELATIVE_STEP * np.where(
            np.abs(point) > 1e-9 * scales.min(), np.abs(point), scales.min()
        )
        steps[input_count:] = 100 * _RELATIVE_STEP * np.tile(scales, 2)[:, None]
        directions = np.hstack([np.zeros((len(point), 1)), np.eye(len(point)), -np.eye(len(point))])
        points = (point[:, None] + directions[:, :, None] * steps[:, None]).reshape(len(point), -1)
        parts = np.split(points, [input_count, input_count + equation_count])
        states, regressors = self._advance_states(np.tile(cells, directions.shape[1]), *parts)
        center, above, below = np.split(
            states.reshape(len(states), -1, count), [1, 1 + len(point)], axis=1
        )
        self._states[:, cells] = center[:, 0]
        is_used = ~np.isnan(center) & is_state & ~np.isnan(point)
        slopes = np.where(is_used, (above - below) / (2 * steps), 0).transpose(2, 0, 1)
        by_input, by_shift, by_innovation = np.split(
            slopes, [input_count, input_count + equation_count], axis=2
        )
        direct, lagged = [], dict(zip(self._inputs, np.nan_to_num(point), strict=False))
        for index, (model, offset) in enumerate(zip(self._models, self._offsets, strict=True)):
            rows = np.nan_to_num(regressors[index][:, :count], posinf=0, neginf=0)
            direct.append(by_shift[:, :, index, None] * rows.T[:, None])
            errors = (lagged[_get_error_key(offset, k + 1)] for k in range(len(model.rho)))
            direct += [by_innovation[:, :, index, None] * each[:, None, None] for each in errors]
        return by_input, by_innovation, np.concatenate(direct, axis=2)

    def compute_forecasts(self, correlation: Array) -> Forecasts:
        """`correlation` (J, J) is that of the equations' innovations."""
        grid, size, max_lag = self._grid, self._state_count, self._max_lag
        cells = self._find_pending_cells()
        depths = grid.compute_depths(cells, max_lag)
        parameter_count = sum(len(m.predictor.coefficients) + len(m.rho) for m in self._models)
        cell_count = len(cells) * size * (max_lag * size + parameter_count)
        if (
            cell_count > limits.MAX_WORK_ARRAY_CELLS
            or depths.max(initial=0) > limits.MAX_FORECAST_STEPS
        ):
            raise ModelError(
                f"{len(cells):,} rows, {depths.max() + 1:,} of them in one recursion, are too many "
                "to forecast; give fewer rows without a response, or a shorter --horizon"
            )
        slots = np.full(grid.size + 1, -1)  # the last slot, of zeros, is for cells without error
        slots[cells] = np.arange(len(cells))
        gradients = np.zeros((len(cells) + 1, size, parameter_count))
        # At [slot, d, i, j]: the covariance of the errors of state i and, d periods earlier, j.
        band = np.zeros((len(cells) + 1, max(max_lag, 1), size, size))
        deviations = np.sqrt([model.variance for model in self._models])
        covariance = np.nan_to_num(correlation * np.outer(deviations, deviations))
        states, lags = np.array(list(self._inputs.values()), int).reshape(-1, 2).T
        distances = np.arange(1, max_lag + 1)
        batch_size = _BATCH_CELLS // ((len(lags) + 2) * (max_lag * size + 2 * parameter_count)) + 1
        for step in _split_steps(depths, batch_size):
            by_input, by_innovation, direct = self._linearize(cells[step])
            earlier = slots[grid.find_lagged_cells(cells[step, None], distances)]
            gradients[step] = direct + by_input @ gradients[earlier[:, lags - 1], states]
            # Each input against the states at each distance, read at the later of the two cells.
            gaps = distances - lags[:, None]
            later = earlier[:, np.minimum(distances, lags[:, None]) - 1]
            pair_index = (later, np.abs(gaps), states[:, None])
            pairs = np.where(
                gaps[..., None] >= 0, band[pair_index], band.swapaxes(2, 3)[pair_index]
            )
            lagged = np.einsum("nsq,nqdt->ndst", by_input, pairs)
            band[step, 1:] = lagged[:, :-1]
            band[step, 0] = by_innovation @ covariance @ by_innovation.mT
            band[step, 0] += by_input @ lagged[:, lags - 1, :, states].swapaxes(0, 1)
        variances = band[:-1, 0, self._offsets, self._offsets].T + 0 * deviations[:, None]
        for index, model in enumerate(self._models):
            if len(model.rho):  # only a carried error has the innovations' variance
                is_carried = self._follows_residual[index, cells] & self._lacks_response(
                    model, cells
                )
                variances[index, ~is_carried] = np.nan
        has_row = grid.has_row[cells]
        return Forecasts(
            grid.rows[cells[has_row]],
            self._states[self._offsets][:, cells[has_row]],
            gradients[:-1, self._offsets][has_row].swapaxes(0, 1),
            variances[:, has_row],
        )

    def _lacks_response(self, model: ForecastModel, cells: Array) -> Array:
        if not model.equation.states:
            return np.ones(len(cells), bool)
        values = model.evaluator.compile_numeric(model.equation.states[0].node)(self._block)
        return np.asarray(~np.isfinite(values[self._grid.rows[cells]]))


def _get_error_key(offset: int, lag: int) -> ColumnKey:
    return ColumnKey(f"\0error {offset}", lag=lag)


def _split_steps(depths: Array, batch_size: int) -> Sequence[Array]:
    """The indices of `depths` in batches of one depth, in increasing order."""
    order = np.argsort(depths, kind="stable")
    offsets = compute_run_offsets(find_run_starts(depths[order]), len(order))
    return np.split(order, np.flatnonzero(offsets % batch_size == 0)[1:]) if len(order) else []
