"""From a dataset to model frames: one row mask for formulas, weights, clusters and time."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli import limits
from regress_cli.arrays import find_run_starts, renumber_codes
from regress_cli.data.dataset import Dataset
from regress_cli.data.filters import FilteredSample, RowFilter
from regress_cli.data.indexing import IndexSpec
from regress_cli.data.sample import PERIOD, UNIT
from regress_cli.data.singletons import drop_singletons
from regress_cli.errors import ModelError, UsageError, quote_text
from regress_cli.formula import row_filters
from regress_cli.formula.design_matrix import fit_design
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.nodes import Node
from regress_cli.formula.parser import Formula
from regress_cli.io.options import InputOptions
from regress_cli.models.base import EquationEstimator
from regress_cli.models.decay import make_decay_weights
from regress_cli.models.frame import ModelFrame
from regress_cli.models.spec import BoundSpec, ModelSpec
from regress_cli.prepare.rows import prepare_rows
from regress_cli.solvers.problem import Weights
lazy from regress_cli.formula.cohorts import make_always_treated_filters
lazy from regress_cli.models.sampling_weights import normalize_weights


class EquationSample(Struct, frozen=True):
    """A formula, its rows, and what its transforms learned from them."""

    formula: Formula
    rows: FilteredSample
    evaluator: Evaluator


class FrameBuilder:
    def __init__(
        self,
        dataset: Dataset,
        specs: Sequence[ModelSpec],
        bound: BoundSpec,
        options: InputOptions,
        compared_specs: Sequence[ModelSpec] = (),
    ) -> None:
        """`compared_specs` are other columns of a comparison, which may allow repeated times."""
        self.bound, self._options = bound, options
        self.evaluator = Evaluator(dataset.labels, options)
        index_spec = IndexSpec(
            bound.sort_keys,
            bound.time_columns,
            options.date_format,
            is_serial=any(spec.is_serial or spec.has_diagnostics for spec in specs),
            allows_repeated_times=any(s.allows_repeated_times for s in (*specs, *compared_specs))
            and all(spec.allows_repeated_times or not spec.depends_on_order for spec in specs),
        )
        self.data, self._filters = prepare_rows(
            dataset, bound.namespace, self.evaluator, bound.all_keys, bound.where, index_spec
        )
        self._filters += row_filters.make_totals_filters(dataset, bound.sort_keys.by)
        self._weight_filters, self._weights = [], Weights()
        if isinstance(node := bound.arguments.get("weights"), Node):
            values = self.evaluator.compile_numeric(node)
            is_frequency = any(spec.weights and spec.weights.type == "frequency" for spec in specs)
            self._weights = Weights(frequency=values) if is_frequency else Weights(values)
            self._weight_filters = row_filters.make_weight_filters(node, values, is_frequency)

    @property
    def input_warnings(self) -> list[str]:
        """Those about the whole input, which every group shares."""
        return list(dict.fromkeys([*self.data.dataset.warnings, *self.evaluator.warnings]))

    def select_requested_rows(self, group: int | None = None) -> FilteredSample:
        """The rows of one group, or of all, that --where keeps."""
        return self.data.filter_rows(self.data.get_rows(group), self._filters)

    def select_complete_rows(
        self, formulas: Sequence[Formula], rows: FilteredSample
    ) -> FilteredSample:
        dataset, nodes = self.data.dataset, self.bound.list_nodes(formulas)
        filters = row_filters.make_missing_filters(nodes, self.bound.label_keys, dataset)
        if self.data.frequencies is not None and not dataset.columns[PERIOD].is_complete:
            filters.append(RowFilter("extra_date", "", lambda block: block[PERIOD] >= 0))
        filters += row_filters.make_undefined_filters(nodes, self.evaluator, False)
        rows = self.data.filter_rows(rows, filters + self._weight_filters)
        if any(formula.cohort_term for formula in formulas):
            filters = make_always_treated_filters(nodes, self.evaluator, rows.sample)
            rows = self.data.filter_rows(rows, filters)
        effects = {tuple(n.key for n in effect): 0 for f in formulas for effect in f.effects}
        locate_row = dataset.locations.locate_row
        return drop_singletons(rows, list(effects), self._weights.frequency, locate_row)

    def select_equations(
        self, formulas: Sequence[Formula], rows: FilteredSample
    ) -> list[EquationSample]:
        """Each formula on the rows that are complete in all of them."""
        return self._fit_transforms(formulas, self.select_complete_rows(formulas, rows))

    def select_window_equation(self, formula: Formula, rows: FilteredSample) -> EquationSample:
        """Its scalings are learned afresh in each window."""
        rows = self.select_complete_rows([formula], rows)
        rows.validate_not_empty()
        nodes, frequency = list(formula.iter_nodes()), self._weights.frequency
        evaluator = self.evaluator.fit_window_transforms(nodes, rows.sample, frequency)
        return EquationSample(formula, rows, evaluator)

    def _fit_transforms(
        self, formulas: Sequence[Formula], rows: FilteredSample
    ) -> list[EquationSample]:
        rows.validate_not_empty()
        nodes = self.bound.list_nodes(formulas)
        evaluator = self.evaluator.fit_transforms(nodes, rows.sample, self._weights.frequency)
        rows = self.data.filter_rows(
            rows, row_filters.make_undefined_filters(nodes, evaluator, True)
        )
        rows.validate_not_empty()
        return [EquationSample(formula, rows, evaluator) for formula in formulas]

    def split_by_unit(
        self, equation: EquationSample
    ) -> tuple[FilteredSample, list[EquationSample]]:
        """The rows of the periods that every unit has, and an equation for each unit."""
        rows, panel = self._balance_panel(equation.rows), self.bound.sort_keys.panel
        assert panel is not None
        block = rows.sample.read_all()
        starts = find_run_starts(block[UNIT])
        length, labels = block.row_count // len(starts), self.data.dataset.labels[panel].text
        for key in self.bound.label_keys[len(self.bound.sort_keys.keys) :]:
            if (block[key].reshape(-1, length) != block[key][:length]).any():
                raise UsageError(
                    f"sur --panel clusters whole periods, but {quote_text(key.name)} differs "
                    "between units"
                )
        equations = []
        for start in starts.tolist():
            formula = replace(equation.formula, name=labels[int(block[panel][start])])
            unit_rows = FilteredSample(rows.sample.slice_rows(start, start + length), length)
            equations += self._fit_transforms([formula], unit_rows)
        return rows, equations

    def _balance_panel(self, rows: FilteredSample) -> FilteredSample:
        block = rows.sample.read_all()
        unit_count, periods = len(find_run_starts(block[UNIT])), renumber_codes(block[PERIOD])[0]
        if not 2 <= unit_count <= (limit := limits.MAX_SYSTEM_EQUATIONS):
            raise ModelError(f"sur --panel needs from 2 to {limit:,} units, not {unit_count:,}")
        is_shared = (np.bincount(periods) == unit_count)[periods]
        row_filter = RowFilter("unbalanced", "", lambda block: is_shared[block.span])
        rows = self.data.filter_rows(rows, [row_filter])
        if not rows.sample.row_count:
            raise ModelError(
                "no period is complete in every unit; leave out short ones with --where"
            )
        if dropped_count := rows.dropped["unbalanced"]:
            warning = f"{dropped_count:,} rows dropped because another unit lacks their period"
            rows = replace(rows, warnings=(*rows.warnings, warning))
        return rows

    def build_frames(
        self, spec: ModelSpec, equations: Sequence[EquationSample], with_decay: bool = True
    ) -> list[ModelFrame]:
        """Batched solvers apply decay themselves, and ask for frames without it."""
        formulas = spec.estimator.prepare_formulas([equation.formula for equation in equations])
        options = {
            name: self.bound.arguments.get(name, value) for name, value in spec.options.items()
        }
        shared, keys, frames = (spec, options, self._options, self.data), self.bound.sort_keys, []
        for formula, equation in zip(formulas, equations, strict=True):
            if formula.cohort_term and (
                spec.window or not isinstance(spec.estimator, EquationEstimator)
            ):
                raise UsageError("sunab() needs a single-equation estimator, without windows")
            rows, evaluator = equation.rows, equation.evaluator
            weights = self._weights if spec.weights else Weights()
            is_sampling = spec.options.get("weight_type") == "sampling"
            if weights.precision and is_sampling and not spec.window:  # each window has its mean
                weights = Weights(normalize_weights(weights.precision, rows.sample))
            if spec.decay and with_decay:
                decay = make_decay_weights(
                    rows.sample, spec.decay, bool(keys.panel), bool(keys.time)
                )
                weights = replace(weights, decay=decay)
            design = fit_design(formula, evaluator, rows.sample)
            frames.append(
                ModelFrame(*shared, formula, rows, evaluator, design, weights, self.input_warnings)
            )
        return frames
