"""What figures show, reduced to a size that does not depend on the number of rows."""

from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.schema import ResultRecord


class FitPlotData(Struct, frozen=True):
    """A single fit, reduced to what can be seen. Curves and points are rows of x, y, ...

    A cloud is x and y for each row or, with too many, x, y and a count for each cell of a grid.
    """

    result: ResultRecord
    nobs: int
    residuals: Array  # a cloud of fitted value and whitened residual
    trend: Array  # their means in bins
    quantiles: Array  # ranks as probabilities, and standardised residuals
    is_whitened: bool
    regressor: str = ""
    data: Array | None = None  # a cloud of regressor and response
    band: Array | None = None  # regressor, fitted value, lower and upper end
    bins: Array | None = None  # midpoint, variance and rows
    variance: Array | None = None  # fitted value, and the model's variance
    autocorrelations: Array | None = None  # before and after, by lag


class CoefficientTrace(Struct, frozen=True):
    """One series of windows."""

    label: str
    times: Array
    terms: list[str]
    estimates: Array
    margins: Array


class ForecastTrace(Struct, frozen=True):
    label: str
    times: Array
    values: Array  # (3, n): forecast, actual value and benchmark
