"""The syntax tree of an expression."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from regress_cli import limits
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import UsageError
from regress_cli.formula.functions import SPLINES


class Node(Struct, frozen=True, eq=False):
    """A syntax tree node. `display_name` is patsy's spelling; `source` parses back to the node.

    Kinds, with their `value`: number, text, word (True, a contrast), column (see `key`),
    coefficient (see `indices`), list, range, keyword (its name) and call (a function or operator).
    """

    kind: str
    value: str
    display_name: str
    source: str
    children: tuple[Node, ...] = ()
    key: ColumnKey = ColumnKey("")
    # The key of a stateful transform's state; lags of a scaling share it.
    identity: str = ""
    depth: int = 1
    size: int = 1
    indices: tuple[int, ...] = ()  # of a coefficient leaf; several if it names a whole term

    def walk(self) -> Iterator[Node]:
        """Yield this node and its descendants in preorder."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)

    def get_keys(self) -> list[ColumnKey]:
        return [node.key for node in self.walk() if node.kind == "column"]

    def is_call(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names

    def with_names(self, display_name: str, source: str) -> Node:
        return replace(self, display_name=display_name, source=source)

    def convert_to_labels(self) -> Node:
        """Read a column or definition as text, so that identifiers are never rounded."""
        key = self.key._replace(as_labels=True)
        return replace(self, kind="column", key=key, children=()) if key.name else self

    def with_lag(self, periods: int) -> Node:
        """Return a copy in which every column is lagged by `periods` more."""
        key = self.key._replace(lag=self.key.lag + periods)
        children = tuple(child.with_lag(periods) for child in self.children)
        # A spline has no values beyond its bounds, so each lag of it has its own state.
        identity = f"{self.identity}@{periods}" if self.is_call(*SPLINES) else self.identity
        return replace(self, key=key, children=children, identity=identity)


def make_leaf(kind: str, value: str, spelling: str | None = None) -> Node:
    return Node(kind, value, spelling or value, spelling or value)


def make_column(header: str, display_name: str | None = None) -> Node:
    source = "`" + (display_name or header).replace("`", "``") + "`"
    return Node("column", header, display_name or header, source, key=ColumnKey(header))


def make_branch(
    kind: str,
    value: str,
    template: str,
    *children: Node,
    max_depth: int = limits.MAX_EXPRESSION_DEPTH,
) -> Node:
    """Build an inner node within the size limits. `template` has a {} for each child."""
    depth = 1 + max((child.depth for child in children), default=0)
    size = 1 + sum(child.size for child in children)
    if depth > max_depth or size > limits.MAX_EXPRESSION_SIZE:
        raise UsageError(
            f"an expression is limited to {max_depth} operations in a chain and "
            f"{limits.MAX_EXPRESSION_SIZE:,} parts; compute it as a column beforehand"
        )
    name = template.format(*(child.display_name for child in children))
    source = template.format(*(child.source for child in children))
    return Node(kind, value, name, source, children, identity=source, depth=depth, size=size)


def evaluate_constant(node: Node) -> object:
    """Return the Python value of a literal argument; raise UsageError for any other node."""
    if node.kind == "number":
        is_integer = node.value.isdecimal() and len(node.value) < 99
        return int(node.value) if is_integer else float(node.value)
    value = evaluate_constant(node.children[0]) if node.is_call("negative") else None
    if isinstance(value, int | float):
        return -value
    if node.kind == "text":
        return node.value
    if node.kind == "list":
        return [evaluate_constant(child) for child in node.children]
    if node.kind == "word" and node.value in ("True", "False", "None"):
        return {"True": True, "False": False, "None": None}[node.value]
    raise UsageError(f"{node.display_name} must be a plain number, quoted text or a list of them")


def bind_arguments(call: Node, *names: str) -> dict[str, Node]:
    """Map the parameter `names` to the positional and keyword arguments of `call`."""
    arguments: dict[str, Node] = {}
    for position, child in enumerate(call.children):
        name = child.value if child.kind == "keyword" else "".join(names[position : position + 1])
        if name not in names or name in arguments:
            expected = ", ".join(names)
            raise UsageError(f"{call.display_name}: the arguments are {expected}, each once")
        arguments[name] = child.children[0] if child.kind == "keyword" else child
    return arguments
