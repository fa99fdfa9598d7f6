"""Labels for variables, applied to the names of their levels, interactions and functions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from regress_cli.errors import FileError, UsageError, quote_text
from regress_cli.formula.lag_names import find_unbracketed, split_unbracketed
from regress_cli.output.options import OutputOptions
from regress_cli.schema import AnyRecord, ResultRecord, list_models

_ASSIGNMENT = re.compile(r"(?<![=!<>])=(?!=)")
_BACKTICKED = re.compile(r"`((?:[^`]|``)+)`")
# A level under treatment or indicator coding; other contrasts are not "variable = level".
_LEVEL = re.compile(
    r"(?:C\((?P<wrapped>[^,]+?)(?:, (?:Treatment|levels=).*)?\)"
    r"|i\((?P<indicated>[^,]+?)(?:, (?:ref|bin)=.*)?\)|(?P<bare>.+?))"
    r"\[(?:T\.)?(?P<level>.*)\]"
)
_STRING = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""


class Labeler:
    """Maps a term, response, effect or cluster name to its label; other names are unchanged."""

    def __init__(
        self, labels: Mapping[str, str], columns: Iterable[str] = (), effects: Iterable[str] = ()
    ) -> None:
        """`columns` are never split into words. In `effects`, brackets hold slopes, not levels."""
        self.labels = labels
        self._effects = set(effects)
        names = "|".join(map(re.escape, sorted({*labels, *columns}, key=len, reverse=True)))
        # Excludes function names and keyword arguments.
        variable = rf"(?<![\w.])(?:{names})(?![\w.(]|=(?!=))"
        self._effect_pattern = re.compile(f"{variable}|{_STRING}")
        self._term_pattern = re.compile(rf"{variable}|{_STRING}|\[[^\]]*\]")

    def __call__(self, name: str) -> str:
        if not self.labels or name in self.labels:
            return self.labels.get(name, name)
        factors = list(split_unbracketed(name, ":"))
        pattern = self._effect_pattern if name in self._effects else self._term_pattern
        labelled = [self._label_factor(factor, pattern) for factor in factors]
        return name if labelled == factors else " × ".join(labelled)

    def label_formula(self, formula: str) -> str:
        """Replaces the variables in `formula`, and keeps its operators."""
        return self._substitute(formula, self._effect_pattern) if self.labels else formula

    def _label_factor(self, factor: str, pattern: re.Pattern[str]) -> str:
        if factor in self.labels:
            return self.labels[factor]
        if pattern is self._term_pattern and (match := _LEVEL.fullmatch(factor)):
            variable = match["wrapped"] or match["indicated"] or match["bare"]
            call = factor[: factor.rfind("[", 0, match.start("level"))]
            is_categorical = not match["bare"] or "(" not in variable
            if is_categorical and (label := self.labels.get(call) or self.labels.get(variable)):
                return f"{label} = {match['level']}"
        return self._substitute(factor, pattern)

    def _substitute(self, text: str, pattern: re.Pattern[str]) -> str:
        return pattern.sub(lambda match: self.labels.get(match[0], match[0]), text)


def parse_label(text: str, source: str = "--label") -> tuple[str, str]:
    """Splits `old=New` at the first = outside brackets. `source` is for the error message."""
    text = unicodedata.normalize("NFC", text).strip()
    quoted = _BACKTICKED.match(text)
    index = find_unbracketed(_ASSIGNMENT, text, quoted.end() if quoted else 0)
    name, label = text[:index].strip(), text[index + 1 :].strip()
    if not name or not label:
        raise UsageError(
            f"{source} needs NAME=LABEL, as in 'educ=Years of schooling', not {quote_text(text)}"
        )
    return _BACKTICKED.sub(lambda match: match[1].replace("``", "`"), name), label


def read_labels(options: OutputOptions) -> dict[str, str]:
    """Returns the labels of the --labels file, overridden by those of --label."""
    lines = []
    if (path := options.labels) is not None:
        if Path(path).is_fifo():  # each table and figure reads the file again
            raise UsageError(f"--labels needs a regular file, and {quote_text(path)} is a pipe")
        try:
            lines = Path(path).read_text("utf-8-sig").splitlines()
        except OSError as error:
            raise FileError(f"cannot read --labels {quote_text(path)}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise FileError(f"--labels {quote_text(path)} is not UTF-8; save it as UTF-8") from None
    labels = dict(
        parse_label(line, f"line {number} of --labels")
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith("#")
    )
    return labels | dict(map(parse_label, options.label))


def _merge_file_labels(models: Sequence[ResultRecord]) -> dict[str, str]:
    """Excludes ambiguous labels: several for one variable, or one for several variables."""
    pairs = {pair for model in models for pair in model.labels.items() if pair[1]}
    name_counts, label_counts = Counter(n for n, _ in pairs), Counter(text for _, text in pairs)
    return {name: text for name, text in pairs if name_counts[name] == label_counts[text] == 1}


def build_labeler(
    records: Iterable[AnyRecord], options: OutputOptions, *, use_file_labels: bool = True
) -> Labeler:
    """Precedence: --label, --labels, then the data file's labels if `use_file_labels`."""
    if options.is_data:
        return Labeler({})
    models = list_models(records)
    labels = (_merge_file_labels(models) if use_file_labels else {}) | read_labels(options)
    if not labels:
        return Labeler({})
    formulas = {e.design_info.formula for model in models for e in model.get_equations().values()}
    columns = {name.replace("``", "`") for each in formulas for name in _BACKTICKED.findall(each)}
    return Labeler(labels, columns, (name for model in models for name in model.effects))
