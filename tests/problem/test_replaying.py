"""A trained encoder on later files."""

import pytest

from stackyard.problem.encoding import Encoder
from stackyard.problem.errors import StackyardError
from stackyard.problem.reading import ReadOptions, read_table

short_and_long = pytest.mark.parametrize("copies", [1, 50])


@pytest.fixture
def first_value(saved):
    def read(training, later, copies=1, **options):
        encoder = Encoder.from_json(Encoder.fit(read_table(saved(training))).to_json())
        header, _, rows = later.partition("\n")
        table = read_table(saved(f"{header}\n{rows * copies}"), ReadOptions(**options))
        return encoder.to_frame(encoder.features(table))["x"][0]

    return read


@short_and_long
@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        ("x;z\n5,73;1\n", "x,z\n3.125,1\n", 3.125),
        ("x;z\n5,73;1\n", "x,z\n3.125,1\n1.25,1\n", 3.125),
        ("x;z\n5,73;1\n", "x;z\n3,125;1\n", 3.125),
        ("x;z\n5,73;1\n", "x;z\n3.125;1\n", 3125),
        ("x\tz\n1.005,73\t1\n", "x\tz\n3.125\t1\n1,5\t1\n", 3125),
        ("x;z\n1.005,73;1\n", "x,z\n3.125,1\n1.25,1\n", 3.125),
    ],
)
def test_decimal_marks(training, later, expected, copies, first_value):
    assert first_value(training, later, copies) == expected


@short_and_long
@pytest.mark.parametrize(
    ("training", "later"),
    [
        ("x;z\n1.005,73;1\n", "x,z\n3.125,1\n"),
        ("x;z\n5,73;1\n", "x;z\n3.125;1\n1.25;1\n"),
        ("x;z\n5,73;1\n", "x\tz\n3.125\t1\n1,5\t1\n"),
        ("x;z\n1,005.73;1\n", "x;z\n3,125;1\n1,5;1\n"),
    ],
)
def test_other_rows_never_change_a_number(training, later, copies, first_value):
    with pytest.raises(StackyardError, match="--decimal"):
        first_value(training, later, copies)
    assert first_value(training, later, copies, decimal=".") == (3125 if "3,1" in later else 3.125)


@short_and_long
def test_other_rows_never_change_a_date(copies, first_value):
    training, mixed = "x\n20/01/2022\n", "x\n02/09/2022\n02/20/2022\n"
    assert str(first_value(training, "x\n02/09/2022\n", copies).date()) == "2022-09-02"
    with pytest.raises(StackyardError, match=r"'02/20/2022' in row 2.*--date-order"):
        first_value(training, mixed, copies)
    assert str(first_value(training, mixed, copies, date_order="mdy").date()) == "2022-02-09"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("12:03:44", 43_424),
        ("100:00:01.5", 360_001.5),
        ("-0:01:00", -60),
        ("12:05 AM", 300),
        ("2:05:01 pm", 50_701),
        ("1 days 02:00:00", 93_600),
        ("-1 day, 23:00:00", -3600),
    ],
)
def test_times_are_seconds(value, expected, first_value):
    assert first_value("x\n0:00:00\n1:02:03\n", f'x\n"{value}"\n') == expected


@pytest.mark.parametrize("value", ["Mar-15", "03/2015", "3-2015"])
def test_months_are_dates(value, first_value):
    assert str(first_value("x\nJan-00\nFeb-01\n", f"x\n{value}\n").date()) == "2015-03-01"


@short_and_long
def test_empty_and_unfamiliar_columns_are_named(copies):
    encoder = Encoder.fit({"n": [1, 2, 3], "c": ["a", "None", ""], "d": ["a", "b", "b"]})
    usual = {"n": [1, None, 3], "c": ["None"] * 3, "d": ["a", "new", ""]}
    assert encoder.warnings({name: v * copies for name, v in usual.items()}) == []
    odd = {"n": ["", "-", None], "c": ["", "?", None], "d": ["a", "new", "newer"]}
    number, empty, unseen = encoder.warnings({name: v * copies for name, v in odd.items()})
    assert "'n' of the table is empty" in number
    assert "'c' of the table is empty" in empty
    assert f"'d' of the table has values that training never saw in {2 * copies} of" in unseen


def test_missing_columns_offer_no_choice():
    with pytest.raises(StackyardError, match=r"lacks columns .* needs: 'amt', 'n'\. Add them\.$"):
        Encoder.fit({"amt": [1], "n": [2]}).features({"id": [1], "y": [2]})
