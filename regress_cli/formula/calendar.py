"""year, quarter, month and weekday of a date column."""

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.data.dataset import Labels
from regress_cli.data.time_scale import parse_time_scale
from regress_cli.errors import UsageError
from regress_cli.formula.nodes import Node


def compute_calendar_parts(call: Node, labels: Labels | None, date_format: str | None) -> Array:
    """The value of `call` for each label of its argument. Monday is 1."""
    name = call.children[0].display_name
    if labels is not None and not len(labels.text):
        return np.empty(0)
    if labels is not None and call.value == "year" and labels.text.str.contains(r"^\d{4}$").all():
        return labels.text.cast(pl.Float64).to_numpy()
    scale = labels and parse_time_scale(labels.text, name, date_format)
    if not scale or scale.kind != "date":
        raise UsageError(f"{call.display_name}: {name} is not a column of dates; see --date-format")
    return np.asarray(getattr(pl.Series(scale.axis).dt, call.value)())
