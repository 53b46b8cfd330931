from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stackyard.problem.dates import date_parts, moments_of
from stackyard.problem.errors import StackyardError
from stackyard.problem.numerals import numbers_of
from stackyard.problem.reading import ReadOptions, read_table
from stackyard.problem.table import Table

short_and_long = pytest.mark.parametrize("copies", [1, 50])


def cells(values, **options):
    return Table(pd.DataFrame({"c": values}), options=ReadOptions(**options)).cells("c")


@short_and_long
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.5", " 2 ", "", "?", "NA", "#DIV/0!", None], [1.5, 2, *[np.nan] * 5]),
        (["1,250", "3,5"], [1.25, 3.5]),
        (["1,250", "3.5"], [1250, 3.5]),
        (["1.250", "3,5"], [1250, 3.5]),
        (["1.250", "3"], [1.25, 3]),
        (["0,250", "1,250"], [0.25, 1.25]),
        (["1,234,567", "1,250", "12,34,567"], [1234567, 1250, 1234567]),
        (["1.234,5", "1\u202f234,5", "1,5e3"], [1234.5, 1234.5, 1500]),
        (["$1,200.50", "-$3", "4 €", "12.5%"], [1200.5, -3, 4, 0.125]),
        (["(40)", "40-", "\N{MINUS SIGN}40", "+4e1", "\uff14\uff10"], [-40, -40, -40, 40, 40]),
        ([1, "2", 2.5, True, "FALSE", Decimal("1.250"), pd.NA], [1, 2, 2.5, 1, 0, 1.25, np.nan]),
    ],
)
def test_numbers_as_people_write_them(values, expected, copies):
    np.testing.assert_array_equal(numbers_of(cells(values * copies)), expected * copies)


@short_and_long
@pytest.mark.parametrize("value", ["abc", "1,2,3", "1.2.3", "--5", "1_000", "12 kg", "2024-01-01"])
def test_other_text_is_named_with_its_row(value, copies):
    with pytest.raises(StackyardError, match=f"Column 'c' .* '{value}' in row {copies + 1}, "):
        numbers_of(cells(["1"] * copies + [value]))


@short_and_long
def test_an_ambiguous_mark_needs_the_option_or_another_column(copies, saved):
    with pytest.raises(StackyardError, match=r"1250 or 1\.25.*--decimal"):
        numbers_of(cells(["1,250"] * copies))
    assert numbers_of(cells(["1,250"] * copies, decimal=","))[0] == 1.25
    assert numbers_of(cells(["1,250"] * copies, decimal="."))[0] == 1250
    with pytest.raises(StackyardError, match="--decimal"):
        numbers_of(read_table(saved("c;d\n" + "1.250;2\n" * copies)).cells("c"))
    assert numbers_of(read_table(saved("c;d\n" + "1.250;2,5\n" * copies)).cells("c"))[0] == 1250


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.floats(allow_nan=False), st.sampled_from([1, 50]), st.sampled_from(".,"))
def test_every_float_is_read_back_exactly(number, copies, mark):
    texts = [repr(number).replace(".", mark)] * copies
    assert numbers_of(cells(texts, decimal=mark))[0] == number


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2024-01-31T14:05:00+01:00", "2024-01-31T13:05"),
        ("2024-01-31 14:05:00 UTC", "2024-01-31T14:05"),
        ("2024/1/31 14:05:09.5", "2024-01-31T14:05:09.5"),
        ("1/31/24 12:05 AM", "2024-01-31T00:05"),
        ("31.01.2024 2:05 pm", "2024-01-31T14:05"),
        ("Wed, 31 Jan 2024 14:05:00 -0500", "2024-01-31T19:05"),
        ("January 31st, 2024", "2024-01-31"),
        ("31-Jan-99", "1999-01-31"),
        ("2024年1月31日", "2024-01-31"),
        ("2024-02", "2024-02-01"),
        ("05/05/2024", "2024-05-05"),
        (pd.Timestamp("2024-01-31 14:05", tz="Europe/Berlin"), "2024-01-31T13:05"),
    ],
)
@short_and_long
def test_dates_as_people_write_them(value, expected, copies):
    assert moments_of(cells([value] * copies))[0] == np.datetime64(expected)


@short_and_long
@pytest.mark.parametrize("day", ["2024-01-31", "31 Jan 2024"])
def test_gaps_among_dates(day, copies):
    moments = moments_of(cells([day, "", " NA", None] * copies))
    assert moments[:4].astype("datetime64[D]").astype(str).tolist() == ["2024-01-31", *["NaT"] * 3]


def test_day_and_month_are_never_guessed():
    with pytest.raises(StackyardError, match=r"'01/02/2024'.*--date-order"):
        moments_of(cells(["01/02/2024", "03/04/2024"]))
    with pytest.raises(StackyardError, match="'01/13/2024' in row 2"):
        moments_of(cells(["13/01/2024", "01/13/2024"]))
    assert moments_of(cells(["01/02/2024", "13/04/2024"]))[0] == np.datetime64("2024-02-01")
    assert moments_of(cells(["01/02/2024"], date_order="mdy"))[0] == np.datetime64("2024-01-02")
    assert moments_of(cells(["21/03/04"]), trained_order="ymd")[0] == np.datetime64("2021-03-04")


def test_date_parts_agree_with_pandas():
    moments = pd.date_range("1960-01-01", "2040-01-01", periods=200).floor("min")
    seconds = (moments - pd.Timestamp(0)).total_seconds()
    expected = [
        seconds,
        moments.month,
        moments.day,
        moments.day_of_week,
        moments.hour + moments.minute / 60,
    ]
    np.testing.assert_allclose(
        date_parts(moments.to_numpy("datetime64[us]")), np.column_stack(expected)
    )
