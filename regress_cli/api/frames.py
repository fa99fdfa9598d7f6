"""Extending a caller's pandas frame by the rows that `horizon` appends."""

import numpy as np
import pandas as pd
import polars as pl

from regress_cli.headers import create_positional_name
from regress_cli.io.pandas_reader import has_unnamed_dates
from regress_cli.results.row_table import align_columns


def append_rows(frame: pd.DataFrame, keys: pl.DataFrame) -> pd.DataFrame:
    """`keys` hold text. Columns keep their types where they can, and so does an index of keys."""
    index_name = create_positional_name(0)
    if has_unnamed_dates(frame) and index_name in keys.columns and index_name not in frame:
        return append_rows(frame.rename_axis(index_name), keys).rename_axis(None)
    levels = [name for name in frame.index.names if name in keys.columns and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    text = align_columns(keys, list(map(str, frame.columns)))
    added = {
        name: _convert_cells(cells, frame[name])
        for name, cells in zip(frame.columns, text, strict=True)
        if cells.null_count() < len(cells)
    }
    rows = pd.DataFrame(added, pd.RangeIndex(keys.height))
    if levels:
        return pd.concat([frame, rows]).set_index(levels)
    is_counted = pd.api.types.is_integer_dtype(frame.index)
    rows.index += frame.index.max() + 1 if is_counted else len(frame)
    return pd.concat([frame, rows])


def _convert_cells(cells: pl.Series, column: pd.Series) -> pd.Series:
    text, dtype = cells.to_pandas(), column.dtype
    dtype = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    if pd.api.types.is_bool_dtype(dtype):
        return text.str.lower() == "true"
    if isinstance(column.dtype, pd.DatetimeTZDtype) and column.dt.time.nunique() == 1:
        # Days keep their local time across a change of UTC offset, which the text does not follow.
        local = pd.to_datetime(text.str.replace(r"[-+]\d\d:\d\d$", "", regex=True))
        is_daylight_time = np.ones(len(local), bool)
        text = local.dt.tz_localize(column.dtype.tz, is_daylight_time, "shift_forward")
    return (pd.to_numeric(text) if pd.api.types.is_numeric_dtype(dtype) else text).astype(dtype)
