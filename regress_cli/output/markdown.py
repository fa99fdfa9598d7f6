"""GitHub Flavored Markdown."""

from collections.abc import Sequence

from regress_cli.output.cells import Escaper
from regress_cli.output.document import Row
from regress_cli.output.markup import Markup


class Markdown(Markup):
    escape = Escaper(
        {char: "\\" + char for char in "\\`*_[]|~$"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    )
    row_template = ("| ", " | ", " |")

    def render_title(self, text: str, is_main: bool) -> str:
        return ("## " if is_main else "### ") + text

    def render_notes(self, lines: Sequence[str]) -> str:
        return "\n".join(f"- {line}" for line in lines)

    def begin_table(
        self, header_rows: Sequence[Row], is_numeric: Sequence[bool], has_suffixes: bool
    ) -> list[str]:
        """Merges `header_rows`, since a Markdown table has exactly one header row."""
        merged = [" ".join(filter(None, cells)) for cells in zip(*header_rows, strict=True)]
        alignment = ["--:" if numeric else ":--" for numeric in is_numeric]
        return [self.render_row(merged or [""] * len(is_numeric)), self.render_row(alignment)]
