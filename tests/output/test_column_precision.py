"""One number of decimals for each column of a summary."""

import numpy as np
import pytest

from regress_cli.output.number_format import format_column


@pytest.mark.parametrize(
    ("values", "digits", "expected"),
    [
        ([0.124, 0.0093, None], None, ["0.1240", "0.0093", "-"]),
        ([12.5, 0.25, 0.0], None, ["12.500", "0.250", "0.000"]),
        ([0.124, 3e-9], None, ["0.124", "3.00e-09"]),
        ([8413371.2, 24228.4], None, ["8413371", "24228"]),
        ([8413371.2, 0.00012], None, ["8.41e+06", "0.00012"]),
        ([0.124, 0.0093], 2, ["0.12", "0.01"]),
        ([0.124, 0.0004], 2, ["0.12", "0.0004"]),
    ],
)
def test_column_shares_decimals(values, digits, expected):
    assert format_column(values, values, digits) == expected


def test_limit_near_zero_adds_no_decimals():
    assert format_column([0.00002, 1.5], [0.3, 0.4], None) == ["0.000", "1.500"]


def test_standard_errors_keep_two_significant_digits():
    generator = np.random.default_rng(0)
    for errors in (10 ** generator.uniform(-9, 12, (200, 4))).tolist():
        cells = format_column(errors, errors, None)
        assert list(map(float, cells)) == pytest.approx(errors, rel=0.05, abs=0)
        assert len({len(cell.partition(".")[2]) for cell in cells if "e" not in cell}) <= 1
        assert max(map(len, cells)) <= 11
