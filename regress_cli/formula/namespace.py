"""Every name that an expression may use: the columns of each file, and those derived from them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from regress_cli.data.sample import ColumnKey
from regress_cli.errors import UnknownColumnError, UsageError, quote_text
from regress_cli.formula.functions import GROUP_FUNCTIONS
from regress_cli.formula.nodes import Node, make_branch, make_column
from regress_cli.headers import Headers, normalize_name
lazy from regress_cli.formula.expression_parser import parse_expression

_DEFINITION = re.compile(r"\s*(?:`([^`]+)`|([^=<>!`]*[^=<>!`\s]))\s*=(?!=)(.+)", re.DOTALL)


class NamedTable(NamedTuple):
    """A joined file. Its `shared_keys` have one name in both files, and mean the main file's."""

    name: str
    headers: Headers
    needs_prefix: bool
    shared_keys: frozenset[str]


class Namespace(Headers):
    """`resolve_name` returns the name of the dataset's column, however it was spelled."""

    def __init__(
        self,
        main: Headers,
        stems: Sequence[str] = (),
        tables: Sequence[NamedTable] = (),
        source_column: str | None = None,
        definitions: Sequence[str] = (),
    ) -> None:
        self._files = (main, stems, tables, source_column)
        self.source_column, self.definition_texts = source_column, tuple(definitions)
        self.origins: dict[str, tuple[int, str]] = {}  # a joined column's table, and its name there
        self.derivations: dict[str, Node] = {}  # calls that need all the rows, by column name
        self.unfiltered_names: set[str] = set()  # derivations that ignore --where
        self._definitions = dict(map(_split_definition, definitions))
        self._parsed: dict[str, Node] = {}
        self._undefined: list[str] = []  # while a definition is parsed: itself and later ones
        self._aliases: dict[str, str] = {}
        self._spellings: dict[str, list[str]] = {}  # of each bare name, in every file that has it
        self._add_tables(main, stems, tables)
        data_names = [
            *main.data_names,
            *(n for n, (i, own) in self.origins.items() if own in tables[i].headers.data_names),
        ]
        self.new_names = [*filter(None, [source_column]), *self._definitions]
        self.file_names = {*main.names, *self._spellings}
        known = set(main.names)
        others = dict.fromkeys([*self._spellings, *self._aliases, *self.new_names])
        super().__init__([*main.names, *(name for name in others if name not in known)])
        self.data_names = data_names
        self.labels = main.labels | {
            name: label
            for name, (index, own) in self.origins.items()
            if (label := tables[index].headers.labels.get(own))
        }

    def _add_tables(
        self, main: Headers, stems: Sequence[str], tables: Sequence[NamedTable]
    ) -> None:
        for name in filter(None, main.names if tables else ()):
            self._spellings[name] = [f"{stems[0]}.{name}"]
            self._aliases |= {f"{stem}.{name}": name for stem in stems}
        owned = [
            (index, table, name)
            for index, table in enumerate(tables)
            for name in dict.fromkeys(filter(None, table.headers.names))
            if name not in table.shared_keys
        ]
        for _, table, name in (each for each in owned if not each[1].needs_prefix):
            self._spellings.setdefault(name, []).append(f"{table.name}.{name}")
        for index, table, name in owned:
            qualified = f"{table.name}.{name}"
            is_unique = not table.needs_prefix and len(self._spellings[name]) == 1
            if qualified in self._aliases:
                raise UsageError(
                    f"two files are called {quote_text(table.name)}; name the joined one, as in "
                    "--join 'FILE --as other'"
                )
            self._aliases[qualified] = name if is_unique else qualified
            self.origins[self._aliases[qualified]] = (index, name)

    def resolve_name(self, text: str) -> str:
        name = self.match_name(text)
        if name is None:
            listed = [*(n for n in self.names if n not in self._aliases), *self.origins]
            raise UnknownColumnError(text, dict.fromkeys(listed))
        if len(spellings := self._spellings.get(name, [])) > 1:
            choices = " or ".join(map(quote_text, spellings))
            raise UsageError(f"{quote_text(name)} is a column of several files; write {choices}")
        return self._aliases.get(name) or super().resolve_name(name)

    def redefine(self, definitions: Sequence[str]) -> Namespace:
        """The same files, with other definitions."""
        namespace = Namespace(*self._files, definitions)
        namespace.validate_new_names()
        return namespace

    def validate_new_names(self) -> None:
        """Also parses every definition, used or not."""
        names = [name for name, _ in map(_split_definition, self.definition_texts)]
        seen = set(self.file_names)
        for name in [*filter(None, [self.source_column]), *names]:
            if name in seen:
                raise UsageError(
                    f"there is a column {quote_text(name)} already; choose another name"
                )
            seen.add(name)
        self.list_definitions()

    def list_definitions(self) -> list[Node]:
        return [self.make_node(name) for name in self._definitions]

    def make_node(self, text: str) -> Node:
        """A column; or a definition's expression, under its name."""
        name = self.resolve_name(text)
        column = make_column(name, text.strip())
        if name not in self._definitions:
            return column
        expression = self._parse_definition(name)
        if expression.kind != "column":  # the key says which column holds it as labels
            expression = replace(make_branch("call", "I", "{}", expression), key=column.key)
        return expression.with_names(column.display_name, column.source)

    def _parse_definition(self, name: str) -> Node:
        if name in self._undefined:
            raise UsageError(f"--define: {quote_text(name)} is used before it is defined")
        if name not in self._parsed:
            outer, names = self._undefined, list(self._definitions)
            self._undefined = names[names.index(name) :]
            self._parsed[name] = parse_expression(self._definitions[name], self)
            self._undefined = outer
        return self._parsed[name]

    def add_derivation(self, call: Node) -> Node:
        """Returns the column that will hold the values of `call`."""
        self.derivations[call.source] = call
        column = make_column(call.source)
        return column.with_names(call.display_name, call.source)

    def get_derivation(self, name: str) -> Node | None:
        """What the column `name` is computed from; None if it is read."""
        if name not in self._definitions:
            return self.derivations.get(name)
        expression = self._parse_definition(name)
        return expression.convert_to_labels() if expression.kind == "column" else expression

    def expand_keys(self, keys: Iterable[ColumnKey]) -> Iterator[ColumnKey]:
        """`keys`, and those that they are computed from."""
        pending, seen = list(keys), set()
        for key in pending:
            if key not in seen:
                seen.add(key)
                yield key
                derivation = self.get_derivation(key.name)
                pending += derivation.get_keys() if derivation else []

    def measure_lags(self, node: Node) -> tuple[int, int]:
        """The least and the greatest lag in `node`, 0 included. A lead is negative."""
        lags = [0]
        for key in node.get_keys():
            derivation = self.get_derivation(key.name)
            lags += [
                key.lag + lag for lag in (self.measure_lags(derivation) if derivation else [0])
            ]
        return min(lags), max(lags)

    def list_calls(self, keys: Iterable[ColumnKey], *functions: str) -> list[Node]:
        """The derivations behind `keys` that call one of `functions`."""
        calls = (self.derivations.get(key.name) for key in self.expand_keys(keys))
        return [call for call in calls if call and call.is_call(*functions)]

    def remove_filter(self, node: Node) -> Node:
        """`node` with its group functions taken over all the rows, as inside --where."""
        if node.kind != "column":
            return replace(node, children=tuple(map(self.remove_filter, node.children)))
        derivation = self.get_derivation(node.key.name)
        if derivation is None or not self.list_calls([node.key], *GROUP_FUNCTIONS):
            return node
        name = f"{node.key.name} over all rows"
        if name not in self.derivations:
            self.derivations[name] = self.remove_filter(derivation)
            self.unfiltered_names.add(name)
        return replace(node, key=node.key._replace(name=name))


def _split_definition(text: str) -> tuple[str, str]:
    if (match := _DEFINITION.fullmatch(text)) is None:
        raise UsageError(f"--define takes 'NAME = EXPRESSION', not {quote_text(text)}")
    return normalize_name(match[1] or match[2]), match[3].strip()
