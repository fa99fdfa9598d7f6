"""One table has one answer however it is written or read, and no bytes cause a crash."""

import csv
import io
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import fit_json, get_statistic, run_cli, run_successfully, write_input

from regress_cli.data.column_store import Column, Storage
from regress_cli.errors import RegressError
from regress_cli.io.csv import reader
from regress_cli.io.csv.dialect import detect_dialect
from regress_cli.io.csv.fields import split_fields
from regress_cli.io.csv.structure import LineError, scan_records
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Stream


def limit_examples(count):
    return settings(max_examples=count, suppress_health_check=list(HealthCheck))


def patch_block_size(size, first=None):
    return mock.patch.multiple(reader, FIRST_BLOCK_BYTES=first or size, BLOCK_BYTES=size)


def join_fragments(*choices, max_size=40):
    return st.lists(st.sampled_from(choices), max_size=max_size).map(b"".join)


RANDOM = np.random.default_rng(11)
Y, X = RANDOM.normal(0, 2000, (2, 24)).round(2)
GROUPS = ["plain", 'a "b", c; d', "Zürich"] * 8
DESIGN = np.column_stack([np.ones(24), np.arange(24) % 3 == 1, np.arange(24) % 3 == 0, X])


@limit_examples(60)
@given(
    delimiter=st.sampled_from(",;\t| "),
    marks=st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), ("\xa0", ",")]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    order=st.permutations(range(4)),
    title=st.sampled_from(["", "\ufeff", "Our survey, 2024\n\n", "# y and x\n"]),
    footer=st.sampled_from(["", "\n\n", "\nSource: ours, 2024\n"]),
    missing=st.sampled_from(["NA", ".", "#N/A"]),
    block=st.sampled_from([150, 2**20]),
)
def test_every_dialect_gives_the_same_result(
    delimiter, marks, quoting, ending, order, title, footer, missing, block
):
    def format_number(number):
        return f"{number:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})

    rows = [["y", "x", "g", "unused"]]
    rows += [
        [format_number(y), format_number(x), g, "1"] for y, x, g in zip(Y, X, GROUPS, strict=True)
    ]
    rows.insert(9, [format_number(1), missing, "plain", "1"])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerows([row[index] for index in order] for row in rows)
    with patch_block_size(block):
        content = (title + text.getvalue() + footer).replace("\n", ending)
        result = fit_json("ols", "y ~ g + x", write_input(content))
    assert result["rows"].pop("skipped", 0) == len(list(filter(None, footer.splitlines())))
    assert result["rows"] == {"read": 25, "used": 24, "dropped": {"missing": 1}}
    np.testing.assert_allclose(get_statistic(result, "estimate"), np.linalg.lstsq(DESIGN, Y)[0])


@pytest.mark.parametrize(
    "options", [("--cluster", "firm", "-f", "json"), ("--show", "rows"), ("--by", "g", "-f", "csv")]
)
def test_blocks_threads_and_memory_do_not_change_the_output(options):
    random = np.random.default_rng(3)
    y, x = random.normal(size=(2, 3000))
    x[random.random(3000) < 0.05] = np.nan
    groups = random.choice(["a", "b,\nc", "d"], 3000)
    name = write_input({"y": y, "x": x, "g": groups, "firm": random.integers(0, 50, 3000) ** 5})
    expected = run_successfully("ols", "y ~ x", name, *options)
    for block, threads, memory in [(5000, 1, "1G"), (7001, 3, "1K"), (2**20, 2, "30K")]:
        with patch_block_size(block):
            limits = ("--threads", threads, "--memory", memory)
            assert run_successfully("ols", "y ~ x", name, *options, *limits) == expected


IRREGULAR_LINES = join_fragments(
    *(b"1,2,a\n", b"3.5,1,b\n", b"4,NA,b\n", b"\n", b",,\n", b"5,6\n", b"y,x,g\n", b"Title\n"),
    *(b"Source: ours\n", b"u,v,w\n", b'7,8,"c\nd"\n', b'2,9,5" e\n', b"1,2,3,4\n", b"NA,NA,a\n"),
    max_size=8,
)


@limit_examples(100)
@given(IRREGULAR_LINES, st.integers(1, 30))
def test_block_boundaries_do_not_change_the_result(lines, block):
    name = write_input(b"y,x,g\n" + b"1,2,a\n2,5,b\n4,3,a\n" * 4 + lines)
    expected = run_cli("ols", "y ~ x", name, "-f", "json")
    with patch_block_size(block, first=70):
        actual = run_cli("ols", "y ~ x", name, "-f", "json")
    assert (actual.status, actual.out) == (expected.status, expected.out)


FRAGMENTS = (
    *(b"y", b"x", b"1", b"2.5", b"1,000", b"NA", b"Total", b"Note", b"#", b"-", b"e"),
    *(b",", b",", b";", b"\t", b" ", b"|", b'"', b"\n", b"\n", b"\r", b"\r\n"),
    *(b"\0", b"\xff", b"\x1a", b"\x0c", b"\xef\xbb\xbf", b"\xc2\xa0", b"\xe2\x80\xa8"),
)
PREFIXES = st.sampled_from(
    [
        *(b"", b"y,x\n", b"y,x\n1,2\n3,5\n4,4\n", b"y x\n1 2\n", b"x;y\n1,5;2\n", b"y\n1\n"),
        *(b'{"y":1,"x":2}\n', b"\x1f\x8b", b"PAR1\x15", b"PK\x03\x04", b"<stata_dta>"),
        *(b"\xd0\xcf\x11\xe0", b"r\x02\x01\x00"),
    ]
)


@limit_examples(400)
@given(
    PREFIXES,
    join_fragments(*FRAGMENTS) | st.binary(max_size=60),
    st.sampled_from(["y ~ x", "y ~ 1", "y ~ .", "y ~ C(x)"]),
    st.sampled_from([(), (), ("--table", 1), ("--table", 2), ("--show", "rows")]),
    st.sampled_from([3, 2**20]),
)
def test_any_bytes_give_a_result_or_a_handled_error(prefix, rest, formula, options, block):
    with patch_block_size(block):
        result = run_cli("ols", formula, write_input(prefix + rest), *options)
    assert result.status in (0, 2, 3, 4), result.err
    assert not result.status or (result.out, result.err.count("\n")) == ("", 1)


@limit_examples(300)
@given(join_fragments(*FRAGMENTS, b"y,x\n", b"x y\n"))
def test_detected_header_has_the_required_names(content):
    def check(headers):
        return headers.find_index("y"), headers.find_index("x")

    stream = Stream("text", io.BytesIO(content).read)
    with suppress(RegressError):
        dialect = detect_dialect(stream, InputOptions(), check)
        assert {"y", "x"} <= set(dialect.headers.names)
        below = content.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
        assert stream.read_all() == b"".join(below[dialect.first_line - 1 :])


@limit_examples(400)
@given(join_fragments(b"a", b"b" * 61, b",", b",", b'"', b'""', b"\n", b"\r\n", b'"c,\nd"'))
def test_scanner_agrees_with_pythons_csv(body):
    text = b"0,1,2,3,4,5,6,7,8\n" + body + b"\n"
    try:
        layout = scan_records(text, ",")
    except LineError:
        with pytest.raises(csv.Error):
            list(csv.reader(io.StringIO(text.decode(), newline=""), strict=True))
        return
    reader = csv.reader(io.StringIO(text.decode().replace("\r\n", "\n"), newline=""))
    expected = [(row or [""], reader.line_num) for row in reader]
    expected = expected[:-1] if layout.unclosed_text else expected
    records = [
        layout.get_record(index).replace(b"\r\n", b"\n")
        for index in range(len(layout.field_counts))
    ]
    rows = [split_fields(record, ",") or [""] for record in records]
    actual = zip(rows, layout.field_counts.tolist(), layout.line_offsets[1:].tolist(), strict=True)
    # A run of empty lines may be one record.
    assert [entry for entry in actual if entry[0] != [""]] == [
        (row, len(row), line) for row, line in expected if row != [""]
    ]
    assert layout.line_offsets[-1] == expected[-1][1]


@limit_examples(100)
@given(st.lists(st.integers(0, 9), min_size=1), st.integers(0, 200), st.data())
def test_column_reads_the_same_from_memory_and_disk(sizes, budget, data):
    values = np.arange(float(sum(sizes)))
    stored = Column(Storage(budget), np.split(values, np.cumsum(sizes)[:-1]))
    start = data.draw(st.integers(0, len(values)))
    stop = data.draw(st.integers(start, len(values)))
    assert stored.read_range(start, stop).tolist() == values[start:stop].tolist()
