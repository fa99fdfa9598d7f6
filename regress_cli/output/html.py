"""A small web page, whose tables also paste into a word processor."""

from collections.abc import Sequence

from regress_cli.output.cells import Escaper
from regress_cli.output.document import Row
from regress_cli.output.markup import Markup

_PAGE_HEADER = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>Regression results</title>
<style>
table.regress { border-collapse: collapse; margin: 1em 0; border-block: 2px solid; }
.regress th, .regress td { padding: 0.15em 0.8em; text-align: right; }
.regress td { font-variant-numeric: tabular-nums; }
.regress tr > :first-child, .regress.facts td:nth-child(3) { text-align: left; }
.regress thead + tbody, .regress tbody + tbody { border-top: 1px solid; }
.regress.hangs th, .regress.hangs td { padding-right: 1.8em; }
.regress .after { display: inline-block; width: 0; }
p.regress { font-size: smaller; margin: 0.2em 0; max-width: 50em; }
</style>
"""


class Html(Markup):
    escape = Escaper({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
    row_template = ("<tr><td>", "</td><td>", "</td></tr>")
    section_rule = ("</tbody><tbody>",)
    table_end = ("</tbody>", "</table>")
    page_start, page_end = _PAGE_HEADER, "</html>\n"

    def render_title(self, text: str, is_main: bool) -> str:
        return f"<h2>{text}</h2>" if is_main else f"<h3>{text}</h3>"

    def render_notes(self, lines: Sequence[str]) -> str:
        return "\n".join(f'<p class="regress">{line}</p>' for line in lines)

    def render_number(self, text: str) -> str:
        digits = text.rstrip("*)")
        suffix = text[len(digits) :]
        return f'{digits}<span class="after">{suffix}</span>' if suffix else text

    def begin_table(
        self, header_rows: Sequence[Row], is_numeric: Sequence[bool], has_suffixes: bool
    ) -> list[str]:
        if not header_rows:
            return ['<table class="regress facts">', "<tbody>"]
        rows = ["<tr><th>" + "</th><th>".join(row) + "</th></tr>" for row in header_rows]
        css_class = "regress hangs" if has_suffixes else "regress"
        return [f'<table class="{css_class}">', "<thead>", *rows, "</thead>", "<tbody>"]
