"""The style and panel layout common to all figures."""

import textwrap
from collections.abc import Iterable
from itertools import batched

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regress_cli.output.cells import escape_control_characters

# Okabe and Ito's (2008) palette, which is distinguishable under color blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#000000")
BLUE, RED = COLORS[:2]
GRAY = "#777777"
_MAX_LABEL_LENGTH = 70
RC_PARAMS = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.edgecolor": "none",
    "legend.framealpha": 0.75,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "date.converter": "concise",
    "savefig.dpi": 130,
    "svg.hashsalt": "regress",  # so that the same input gives the same bytes
}


def wrap_label(text: str, width: int = 42) -> str:
    """Escapes control characters, and wraps `text` to at most four lines of `width`."""
    return "\n".join(
        textwrap.wrap(escape_control_characters(text), width, max_lines=4, placeholder=" ...")
    )


def shorten_label(text: str, length: int = _MAX_LABEL_LENGTH) -> str:
    """Fits `text` on one line of `length`, keeping both ends, since levels differ at the end."""
    text, half = escape_control_characters(text), (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]}...{text[-half:]}"


def estimate_label_width(texts: Iterable[str]) -> float:
    """Returns the width in inches of the longest of `texts`, once shortened."""
    return 0.075 * min(max(map(len, texts)), _MAX_LABEL_LENGTH)


def set_title(figure: Figure, title: str) -> None:
    """Sets or replaces the title, wrapped to the width of `figure`."""
    figure.suptitle(wrap_label(title, int(figure.get_figwidth() * 10)), fontweight="bold")


def create_panels(
    panel_count: int,
    title: str,
    max_columns: int,
    panel_size: tuple[float, float],
    fill_last_row: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Returns a figure and its axes in row order. `panel_size` is (width, height) in inches.

    With `fill_last_row`, the panels of an incomplete last row widen to fill the figure.
    """
    column_count = min(panel_count, max_columns)
    row_count = -(-panel_count // column_count)
    width = max(panel_size[0] * column_count, 6.0)
    figure = Figure(figsize=(width, panel_size[1] * row_count + 0.5), layout="constrained")
    set_title(figure, title)
    if not fill_last_row:
        grid = figure.add_gridspec(row_count, column_count)
        return figure, [figure.add_subplot(grid[index]) for index in range(panel_count)]
    rows = figure.subfigures(row_count, squeeze=False).flat
    lengths = map(len, batched(range(panel_count), column_count, strict=False))
    return figure, [
        row.add_subplot(1, length, index + 1)
        for row, length in zip(rows, lengths, strict=True)
        for index in range(length)
    ]
