"""Inference on any differentiable function of the coefficients (Oehlert, 1992)."""

from collections.abc import Mapping

import numpy as np

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import Reference
from regress_cli.inference import wald
from regress_cli.linalg.constraints import transform_root
from regress_cli.schema import Coefficient

type Linearization = tuple[float, Array]  # a function's value, and its gradient (k,)


@np.errstate(all="ignore")
def apply_delta_method(
    functions: Mapping[str, Linearization], root: Array, reference: Reference, alpha: float
) -> dict[str, Coefficient]:
    """A record for each function, given the root (k, r) of the coefficients' covariance.

    A function of a coefficient without a standard error has none either.
    """
    if not functions:
        return {}
    values, jacobian = map(np.array, zip(*functions.values(), strict=True))
    errors, dfs = wald.compute_standard_errors(transform_root(jacobian, root)), None
    if compute_df := reference.compute_df:
        pairs = zip(jacobian, errors, strict=True)
        dfs = np.array([compute_df(row[None]) if error > 0 else np.nan for row, error in pairs])
    df = reference.df if dfs is None else dfs
    columns = wald.compute_coefficient_columns(values, errors, df, alpha)
    return wald.build_coefficient_records(list(functions), columns, dfs)
