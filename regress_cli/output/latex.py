"""LaTeX to \\input into a document that loads booktabs."""

import re
import unicodedata
from collections.abc import Sequence

from regress_cli.output.cells import Escaper
from regress_cli.output.document import DocumentPart, Grid, Notes, Row
from regress_cli.output.markup import Markup

_TEXT_COMMANDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    "`": "textasciigrave",
}
# Common in column names, and an error in pdfLaTeX unless written as math commands.
_MATH_COMMANDS = {
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∆": r"\Delta",
    "−": "-",
    "×": r"\times",
}
_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


def _get_greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return "\\" + (name.lower() if letter.islower() else name.title())


def _attach_note(table: str, note: str) -> str:
    """Measures `table` in a box, which unlike threeparttable needs no further package."""
    tabular = table.removeprefix(r"\noindent").removesuffix(r"\par\medskip")
    return "\n".join(
        [
            r"\noindent{\sbox0{%",
            tabular + "%",
            r"}\begin{minipage}[t]{\wd0}\usebox0\par\smallskip",
            rf"\footnotesize {note}",
            r"\end{minipage}}\par\bigskip",
        ]
    )


class Latex(Markup):
    # At the start of a row, a bare [ or * would be an argument of the \\ before it.
    escape = Escaper(
        {char: "\\" + char for char in "&%$#_{}"}
        | {char: f"\\{name}{{}}" for char, name in _TEXT_COMMANDS.items()}
        | {char: f"{{{char}}}" for char in "[]*"}
        | {char: f"${command}$" for char, command in _MATH_COMMANDS.items()}
        | {letter: f"${_get_greek_command(letter)}$" for letter in _GREEK_LETTERS}
    )
    row_template = ("", " & ", r" \\")
    section_rule = (r"\midrule",)
    table_end = (r"\bottomrule", r"\end{tabular}\par\medskip")

    def render_title(self, text: str, is_main: bool) -> str:
        return rf"\noindent\{'textbf' if is_main else 'textit'}{{{text}}}\par\nopagebreak\smallskip"

    def render_notes(self, lines: Sequence[str]) -> str:
        return "\\noindent{\\footnotesize " + "\n".join(lines) + "\\par}"

    def render_number(self, text: str) -> str:
        if text == "-":
            return "--"
        # Stars have zero width, so that an estimate is centered over its standard error.
        return re.sub(r"\*+$", r"\\rlap{$^{\g<0>}$}", text.replace("-", "$-$"))

    def render_document(self, parts: Sequence[DocumentPart]) -> str:
        """A one-paragraph note below a comparison gets the width of its table."""
        blocks: list[str] = []
        for previous, part in zip([None, *parts], parts, strict=False):
            is_comparison = isinstance(previous, Grid) and previous.is_splittable
            if is_comparison and isinstance(part, Notes) and len(part.lines) == 1:
                blocks.append(_attach_note(blocks.pop(), self.escape(part.lines[0])))
            else:
                blocks.append(self._render_part(part))
        return "\n\n".join(blocks) + "\n"

    def begin_table(
        self, header_rows: Sequence[Row], is_numeric: Sequence[bool], has_suffixes: bool
    ) -> list[str]:
        alignment = r"c@{\hspace{1.8em}}" if has_suffixes else "r"
        columns = "".join(alignment if numeric else "l" for numeric in is_numeric)
        lines = [rf"\noindent\begin{{tabular}}{{{columns}}}", r"\toprule"]
        if header_rows:
            lines += [*map(self.render_row, header_rows), *self.section_rule]
        return lines
