"""The files of --join: their options, their keys, and reading them beside the main data."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.data.column_store import Column
from regress_cli.data.dataset import Dataset, Labels
from regress_cli.data.dates import looks_like_date
from regress_cli.data.sample import ColumnKey
from regress_cli.data.time_scale import parse_if_dates
from regress_cli.errors import UnknownColumnError, UsageError, format_list
from regress_cli.formula.namespace import NamedTable, Namespace
from regress_cli.headers import Headers
from regress_cli.io.formats import open_reader
from regress_cli.io.load import DatasetBuilder
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import create_source
lazy from regress_cli.prepare.join import join_dataset
lazy from regress_cli.prepare.key_columns import PERIODS, read_key_column
lazy from regress_cli.prepare.resample import AggregationRule, collapse_dataset

type KeyNames = tuple[tuple[str, ...], tuple[str, ...]]  # in the main and the joined file


class JoinSpec(Struct, frozen=True):
    data: Any  # a path or a data frame
    options: InputOptions
    on: str | None = None
    aggregate: str | None = None
    alias: str | None = None


def get_stem(data: object) -> str:
    """A file's name without its directory and extensions."""
    if not isinstance(data, str | os.PathLike):
        return "frame"
    name = "stdin" if data == "-" else os.path.basename(os.fsdecode(data))
    return os.path.splitext(
        re.sub(
            r"(?i)(?<=\w)\.(gz|bz2|xz|zst|zip)$",
            lambda m: "" if "." in name[: m.start()] else m[0],
            name,
        )
    )[0]


def add_source_column(dataset: Dataset, data: Sequence[object], keys: Iterable[ColumnKey]) -> None:
    """Files that share a stem are told apart by their paths, and frames by their position."""
    names = list(map(get_stem, data))
    if len(set(names)) < len(names):
        names = [
            os.fspath(d) if isinstance(d, str | os.PathLike) else str(i + 1)
            for i, d in enumerate(data)
        ]
    sizes = np.diff(dataset.input_bounds, prepend=0).tolist()
    labels = sorted({name for name, size in zip(names, sizes, strict=True) if size})
    codes = {name: np.int32(code) for code, name in enumerate(labels)}
    for key in keys:
        chunks = (
            np.broadcast_to(codes[n], size) for n, size in zip(names, sizes, strict=True) if size
        )
        dataset.columns[key], dataset.labels[key] = (
            Column(dataset.storage, chunks),
            Labels(pl.Series(labels)),
        )


class JoinLayout(Struct, frozen=True):
    """What resolving names needs of a joined file. Unlike an open file, it can be pickled."""

    table: NamedTable
    keys: Sequence[KeyNames]

    def get_main_keys(self, namespace: Namespace) -> list[list[ColumnKey]]:
        return [[ColumnKey(namespace.resolve_name(n), True) for n in left] for left, _ in self.keys]


class JoinedFile:
    """Opened before the main data, since its headers help to resolve the model's names."""

    def __init__(self, spec: JoinSpec, index: int, time: Sequence[str], panel: str | None) -> None:
        """`index` is its position among the joins, which names a data frame."""
        self.spec, self._source = spec, create_source(spec.data)
        items = [
            [n.strip().strip("`") for n in item.split("=", 1)]
            for item in (spec.on or "").split(",")
            if item
        ]

        def check_headers(headers: Headers) -> None:
            for item in items:
                headers.resolve_name(item[-1])

        try:
            self._reader = open_reader(self._source, spec.options, check_headers if items else None)
            headers = self._reader.headers
            self.keys: list[KeyNames] = [((i[0],), (headers.resolve_name(i[-1]),)) for i in items]
        except UnknownColumnError as error:
            raise UsageError(
                f"{self._source.name}: {error}; write --on LEFT=RIGHT for keys of different names"
            ) from None
        self.keys = self.keys or self._find_default_keys(time, panel)
        shared = (
            own
            for left, right in self.keys
            for key, own in zip(left, right, strict=False)
            if key.casefold() == own.casefold()
        )
        is_file = isinstance(spec.data, str | os.PathLike)
        name = spec.alias or (get_stem(spec.data) if is_file else f"join{index + 1}")
        table = NamedTable(name, headers, bool(spec.alias), frozenset(shared))
        self.layout = JoinLayout(table, self.keys)

    def _find_default_keys(self, time: Sequence[str], panel: str | None) -> list[KeyNames]:
        headers, name, keys = self._reader.headers, self._source.name, list[KeyNames]()
        if panel and headers.match_name(panel):
            keys.append(((panel,), (headers.resolve_name(panel),)))
        if time and all(map(headers.match_name, time)):
            return [*keys, (tuple(time), tuple(map(headers.resolve_name, time)))]
        dates = self._find_date_columns() if time else []
        if len(dates) == 1:
            return [*keys, (tuple(time), (dates[0],))]
        if dates or not keys:
            reason = f"it has the dates {format_list(dates)}" if dates else "it has no date column"
            raise UsageError(
                f"cannot tell how to join {name}: {reason if time else 'there is no --time'}; "
                "name the keys with --on A,B or --on LEFT=RIGHT"
            )
        return keys

    def _find_date_columns(self) -> list[str]:
        headers, date_format = self._reader.headers, self.spec.options.date_format
        columns = list(zip(headers.names, self._reader.read_preview(), strict=False))
        dates = [
            name
            for name, cells in columns
            if cells
            and not re.fullmatch(r"[\d.]{1,5}", cells[0].strip())
            and (
                looks_like_date(cells[0].strip())
                or parse_if_dates(pl.Series(cells[:1]).str.strip_chars(), date_format) is not None
            )
        ]
        # Four digits may be any number, so only a column's name or position marks them as years.
        years = [
            name
            for name, cells in columns[:1]
            if cells
            and re.fullmatch(r"(1[6-9]|2[01])\d\d", cells[0].strip())
            and re.fullmatch(r"(?i)|column_1|date|time|period|f?year|yr", name)
        ]
        return dates or list(filter(None, [headers.match_name("year")])) or years

    def join_to(
        self,
        dataset: Dataset,
        main_keys: Sequence[Sequence[ColumnKey]],
        date_format: str | None,
        columns: dict[ColumnKey, ColumnKey],
        collapse: tuple[Sequence[ColumnKey], str, Callable[[Headers], AggregationRule]] | None,
    ) -> None:
        """`collapse` is the main data's time keys, the period, and this file's aggregation."""
        options, name = self.spec.options, self._source.name
        own_keys = [[ColumnKey(own, True) for own in right] for _, right in self.keys]
        flat_keys = [key for keys in own_keys for key in keys]
        for key in columns.values():
            self._reader.headers.resolve_name(key.name)  # it may be repeated
        builder = DatasetBuilder(
            dict.fromkeys([*flat_keys, *columns.values()]), options, dataset.storage
        )
        builder.read(self._reader, lambda chunk: None)
        self._source.close()
        builder.tracker.validate_row_count([name])
        other, own_format = builder.finish(), options.date_format
        for keys, own in zip(main_keys, own_keys, strict=True):
            if collapse and set(keys) <= set(collapse[0]):
                times, period = read_key_column(other, own, own_format), collapse[1]
                if times.instants is not None and PERIODS.index(
                    times.infer_period()
                ) <= PERIODS.index(period):
                    units, rule = (
                        [k for k in flat_keys if k not in own],
                        collapse[2](self._reader.headers),
                    )
                    other, own_format = (
                        collapse_dataset(other, name, units, (own, times), period, rule),
                        None,
                    )
        pairs = [
            (read_key_column(dataset, keys, date_format), read_key_column(other, own, own_format))
            for keys, own in zip(main_keys, own_keys, strict=True)
        ]
        join_dataset(dataset, other, name, pairs, columns)
