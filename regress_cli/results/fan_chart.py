"""What the plot of predictions shows."""

import numpy as np
from msgspec import Struct, field

from regress_cli.arrays import Array, find_run_starts
from regress_cli.data.indexing import IndexedDataset
from regress_cli.data.sample import TIME, UNIT, Block
from regress_cli.schema import format_group

_MAX_SERIES = 12
_MIN_HISTORY_ROWS = 60
_HISTORY_PER_FORECAST = 5


class FanSeries(Struct, frozen=True):
    """`times` (n,), the response `actual` (n,), and the PREDICTION_COLUMNS (5, n)."""

    label: str
    times: Array
    actual: Array
    predictions: Array


class FanChart(Struct):
    """The first of `series_count` series."""

    alpha: float
    series: list[FanSeries] = field(default_factory=list)
    series_count: int = 0
    time_label: str = "row"

    def add_series(
        self, data: IndexedDataset, group: int, block: Block, name: str, values: Array
    ) -> None:
        """`values` (6, n) are the response `name` and its predictions, in the rows of `block`."""
        keys, scale = data.sort_keys, data.time_scale
        self.time_label = ", ".join(key.name for key in keys.time) or "row"
        is_indexed = np.logical_and.reduce([block[key] >= 0 for key in keys.keys], initial=True)
        rows = np.flatnonzero(is_indexed & np.ones(block.row_count, bool))
        starts = find_run_starts(block[UNIT][rows]) if UNIT in block else [0][: len(rows)]
        self.series_count += len(starts)
        for indices in np.split(rows, starts[1:])[
            : min(len(starts), _MAX_SERIES - len(self.series))
        ]:
            labels = data.get_group_labels(group)
            if panel := keys.panel:
                labels[panel.name] = data.dataset.labels[panel].text[int(block[panel][indices[0]])]
            times = scale.axis[block[TIME][indices]] if scale else np.arange(1, len(indices) + 1)
            observed: list[int] = np.flatnonzero(np.isfinite(values[0, indices])).tolist()
            start = 0
            if len(observed) and (horizon := len(indices) - 1 - observed[-1]):
                history = max(_MIN_HISTORY_ROWS, _HISTORY_PER_FORECAST * horizon)
                start = max(observed[-1] - history, 0)
            label, shown = (
                ", ".join(filter(None, [name, format_group(labels)])),
                values[:, indices[start:]],
            )
            self.series.append(FanSeries(label, times[start:], shown[0], shown[1:]))
