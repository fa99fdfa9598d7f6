"""The figure of a system: the correlations of its residuals."""

import numpy as np
from matplotlib.figure import Figure

from regress_cli.output.labels import Labeler
from regress_cli.output.summary import get_method_name
from regress_cli.plots.style import wrap_label
from regress_cli.schema import ResultRecord

_MAX_ANNOTATED_EQUATIONS = 14
_MAX_TICKS = 50


def draw_heat_map(result: ResultRecord, labeler: Labeler) -> Figure:
    """Draws `result.residual_correlation`, shape (equations, equations), on a scale of -1 to 1."""
    names, matrix = list(result.equations), np.array(result.residual_correlation, float)
    equation_count = len(names)
    side = float(np.clip(3.5 + 0.4 * equation_count, 5, 11))
    figure = Figure(figsize=(side + 1.2, side), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    figure.colorbar(image, shrink=0.8, label="Correlation")
    first_step = "2SLS" if result.instruments else "OLS"
    figure.suptitle(
        f"{get_method_name(result)}: correlations of the {first_step} residuals", fontweight="bold"
    )
    ticks = range(0, equation_count, -(-equation_count // _MAX_TICKS))
    labels = [wrap_label(labeler(names[index]), 28) for index in ticks]
    axes.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, labels)
    axes.spines[:].set_visible(False)
    if equation_count <= _MAX_ANNOTATED_EQUATIONS:
        for (row, column), value in np.ndenumerate(matrix):
            color = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=color)
    return figure
