"""Results, field for field as they are saved in JSON. None is a statistic that does not exist."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, SupportsFloat

from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import replace

SCHEMA_VERSION = 1

type Number = float | None
type Matrix = list[list[Number]]
type Interval = tuple[Number, Number]
type Count = Annotated[int, Meta(ge=0)]
type AnyRecord = ResultRecord | FailureRecord | ComparisonRecord


def convert_to_number(value: SupportsFloat) -> Number:
    number = float(value)
    return number if math.isfinite(number) else None


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Bootstrap(Record, frozen=True):
    """An interval's bound is null where the test rejects no value on that side."""

    p_value: Number
    conf_low: Number
    conf_high: Number


class Coefficient(Record, frozen=True):
    estimate: float
    std_error: Number
    statistic: Number
    p_value: Number
    conf_low: Number
    conf_high: Number
    df: Number | UnsetType = UNSET  # where it is not that of the covariance
    bootstrap: Bootstrap | None = None


class Test(Record, frozen=True):
    """`df` is the numerator's degrees of freedom; a chi-squared test has no denominator."""

    statistic: Number
    p_value: Number
    distribution: str = ""
    df: int | None = None
    df_denominator: int | float | None = None
    hypothesis: str = ""
    name: str = ""
    estimate: Number | UnsetType = UNSET
    std_error: Number | UnsetType = UNSET
    models: list[int] = []
    break_time: str = ""
    bootstrap: Bootstrap | None = None


class ConfidenceSet(Record, frozen=True):
    """Disjoint intervals in increasing order; a bound is null where the set is unbounded."""

    term: str
    intervals: list[Interval]


class RowCounts(Record, frozen=True):
    read: Count
    used: Count
    dropped: dict[str, Count]
    skipped: Count = 0  # lines of the input, such as footnotes, that are not rows


class Covariance(Record, frozen=True):
    """`df` is that of t and F; null means z and chi-squared."""

    type: str
    df: int | float | None
    matrix: Matrix
    description: str
    clusters: dict[str, Count] = {}
    lags: int | None = None


class Diagnostics(Record, frozen=True):
    durbin_watson: Number | UnsetType = UNSET
    skew: Number | UnsetType = UNSET
    kurtosis: Number | UnsetType = UNSET
    condition_number: Number | UnsetType = UNSET
    omnibus: Test | None = None
    jarque_bera: Test | None = None
    breusch_pagan: Test | None = None
    white: Test | None = None
    breusch_godfrey: Test | None = None
    reset: Test | None = None
    vif: dict[str, Number] | None = None
    first_stage: dict[str, Test] | None = None
    first_stage_coefficients: dict[str, dict[str, Coefficient]] | None = None
    anderson_rubin: ConfidenceSet | None = None
    overidentification: Test | None = None
    wu_hausman: Test | None = None
    hausman: Test | None = None
    ljung_box: Test | None = None
    arch: Test | None = None
    sup_f: Test | None = None
    engle_granger: Test | None = None
    pretrend: Test | None = None


class ErrorModel(Record, frozen=True):
    """The error structure that `gls` estimated or was given."""

    model: str
    description: str
    rho: list[float] = []
    iterations: int | None = None
    log_variance: dict[str, float] = {}
    bin_width: Number = None
    sigma_u: Number = None
    sigma_e: Number = None


class Weighting(Record, frozen=True):
    type: str
    expression: str | None = None
    decay: Number = None
    effective_nobs: Number = None


class Period(Record, frozen=True):
    """One period of the time index is `length` of `unit`."""

    unit: Literal["observation", "number", "day", "week", "month"]
    length: Annotated[float, Meta(gt=0)]


class EffectValues(Record, frozen=True):
    """One absorbed effect. The innermost lists have an item for each level."""

    names: list[str]  # of its intercepts, then of each slope
    levels: list[list[str]]  # for each column of a:b
    estimates: list[list[float]]  # for each of `names`
    nobs: list[Count]
    # Shaped like `estimates`. A row is estimable if each vector's sum over the effects is zero.
    null_vectors: list[list[list[float]]] = []


class DesignInfo(Record, frozen=True):
    """How to build the regressors from new data. `root` times its transpose is the covariance."""

    formula: str
    columns: list[str]
    levels: dict[str, list[str]]
    learned: dict[str, dict[str, Any]]
    root: Matrix
    error_variance: Number
    time: list[str] = []
    panel: str | None = None
    period: Period | None = None
    file_order: bool = False
    na: list[str] = []
    similar_labels: Literal["merge", "keep"] | None = None
    zero: list[str] = []
    definitions: list[str] = []
    # What functions such as mean(x, by=g) learned: by call, then by group.
    summaries: dict[str, dict[str, list[Number]]] = {}
    # Each omitted column as a combination of the estimated ones, in the rows of the fit.
    aliases: dict[str, list[float]] = {}
    # With sunab(): the coefficients of `columns`, before they are averaged over cohorts.
    cell_coefficients: dict[str, Coefficient] = {}
    # For forecasts: the response as `formula` spells terms, and the variance of AR innovations.
    response: str = ""
    innovation_variance: Number = None
    # Of a generalized linear model: its family, and the source of its offset.
    family: Literal["logit", "probit", "poisson"] | None = None
    offset: str = ""
    effects: list[EffectValues] = []  # if saved; `formula` then ends with their terms


class EventSeries(Record, frozen=True):
    """One term of an event study: the coefficient's name by event time, null for a reference."""

    time: str
    coefficients: dict[str, str | None]
    treatment: str = ""


class PeriodFit(Record, frozen=True):
    """One period of a Fama-MacBeth regression. `coefficients` are in the order of the result's."""

    time: dict[str, str]
    nobs: Count
    r2: Number
    coefficients: list[float]


class Equation(Record, frozen=True):
    formula: str
    response: str
    coefficients: dict[str, Coefficient]
    omitted: list[str]
    fit: dict[str, Number]
    df: int | float | None
    design_info: DesignInfo = field(name="recipe")


class Provenance(Record, frozen=True):
    """`files` are as they were typed. Times are in ISO 8601, or are the time column's numbers."""

    version: str
    files: list[str]
    where: str | None
    first_time: str | None
    last_time: str | None


class ResultRecord(Record, frozen=True, kw_only=True):
    """One fit: a single equation has `coefficients`, a system has `equations`."""

    schema: int
    method: str
    estimator: str = ""  # where the method has several
    formula: str = ""
    response: str = ""
    name: str = ""
    group: dict[str, str] = {}
    nobs: Count
    periods: Count | None = None  # of Fama-MacBeth
    df_model: Count
    df_resid: Count
    rows: RowCounts
    coefficients: dict[str, Coefficient] = {}
    ratios: dict[str, Coefficient] = {}  # the coefficients exponentiated, if that was asked
    estimates: dict[str, Coefficient] = {}  # functions of the coefficients
    margins: dict[str, Coefficient] = {}
    equations: dict[str, Equation] = {}
    omitted: list[str]
    fit: dict[str, Number]
    covariance: Covariance
    residual_covariance: Matrix = []
    residual_correlation: Matrix = []
    diagnostics: Diagnostics
    errors: ErrorModel | None = None
    weights: Weighting | None = None
    effects: dict[str, Count] = {}
    instrumented: list[str] = []
    instruments: list[str] = []
    restrictions: list[str] = []
    tests: list[Test]
    alpha: float
    notes: list[str]
    warnings: list[str]
    sample_id: str
    design_info: DesignInfo | None = field(default=None, name="recipe")
    period_fits: list[PeriodFit] = []
    provenance: Provenance | None = None
    labels: dict[str, str] = {}  # of the variables in use, from a Stata, SPSS or SAS file
    event_study: list[EventSeries] = []

    def get_displayed_equations(self) -> dict[str, Equation]:
        """As `get_equations`, with ratios in place of coefficients if they were asked for."""
        equations = self.get_equations().items()
        return {n: replace(e, coefficients=self.ratios or e.coefficients) for n, e in equations}

    def get_equations(self) -> dict[str, Equation]:
        """The equations by name; a single equation is a system of one."""
        if self.design_info is None:
            return self.equations
        equation = Equation(
            self.formula,
            self.response,
            self.coefficients,
            self.omitted,
            self.fit,
            self.covariance.df,
            self.design_info,
        )
        return {self.name or self.response: equation}


class FailureRecord(Record, frozen=True):
    """A group that could not be fitted."""

    schema: int
    method: str
    formula: str
    group: dict[str, str]
    error: str


class ErrorRatio(Record, frozen=True):
    """Standard errors of one model over those of a baseline, for one equation."""

    model: int
    equation: str
    baseline: str
    ratios: dict[str, Number]


class ComparisonRecord(Record, frozen=True):
    schema: int
    models: list[ResultRecord]
    tests: list[Test]
    std_error_ratios: list[ErrorRatio]
    notes: list[str]
    warnings: list[str]
    group: dict[str, str] = {}


def list_models(records: Iterable[AnyRecord]) -> list[ResultRecord]:
    """Flattens comparisons into their models, and skips failures."""
    return [
        model
        for record in records
        if not isinstance(record, FailureRecord)
        for model in (record.models if isinstance(record, ComparisonRecord) else [record])
    ]


def format_group(group: dict[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in group.items())


COEFFICIENT_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")
