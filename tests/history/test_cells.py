"""Numbers and times as spreadsheets save them."""

from datetime import date, datetime, timezone
from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from tenspeed.formats.cells import Numbers, is_number
from tenspeed.formats.times import Times


def numbers(cells, separator=";", warn=pytest.fail):
    return [*map(float, map(Numbers(cells, separator, warn).plain, cells))]


def times(*cells):
    return [
        time.astimezone(timezone.utc).isoformat()[:-6] for time in map(Times(cells).read, cells)
    ]


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["987", "1.024"], ",", [987, 1.024]),
        (["1.024", "0.5"], ";", [1.024, 0.5]),
        (["1.024", "0,5"], ";", [1024, 0.5]),
        (["1.024", "1.248.804"], ",", [1024, 1248804]),
        (["1,024", "1,248,804"], ",", [1024, 1248804]),
        (["1,024", "0,123"], ";", [1.024, 0.123]),
        (["1,024", "1234,567"], ";", [1.024, 1234.567]),
        (["1,024", "1,25E+06"], ";", [1.024, 1.25e6]),
        (["1 024", "1'248'804.5", "12,34,567", "\u22125"], ",", [1024, 1248804.5, 1234567, -5]),
        (["1,5", "2.5"], ";", [1.5, 2.5]),
    ],
)
def test_the_column_settles_a_mark(cells, separator, values):
    assert numbers(cells, separator) == values


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["987", "1.024"], ";"), (["987", "1,024"], ","), (["1.024", "1,5", "2.5"], ",")],
)
def test_a_mark_that_nothing_settles_is_refused(cells, separator):
    with pytest.raises(ValueError, match="decimals or thousands"):
        numbers(cells, separator)


def test_with_tabs_a_point_in_doubt_is_a_decimal_point_and_is_said():
    said = []
    assert numbers(["1.024"], "\t", said.append) == [1.024]
    assert "decimal point" in said[0]


@pytest.mark.parametrize(
    "cell", ["1,2,3", "1.2.3", "12 34", "0,123,456", "1,234,56", "5%", ",", ""]
)
def test_what_is_no_number(cell):
    assert not is_number(cell)


@given(
    st.lists(
        st.decimals(-(10**7), 10**7, places=3) | st.integers(0, 10**7), min_size=1, max_size=4
    ),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "sv_SE", "pt_BR"]),
    st.booleans(),
)
def test_no_locale_is_misread(values, locale, grouped):
    cells = [format_decimal(value, locale=locale, group_separator=grouped) for value in values]
    try:
        assert numbers(cells) == [float(Decimal(value)) for value in values]
    except ValueError as error:
        assert "decimals or thousands" in str(error)
    settled = [*cells, format_decimal(0.5, locale=locale)]
    assert numbers(settled) == [*map(float, values), 0.5]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2026-03-02T03:00:00.5Z", "2026-03-02T03:00:00.500000"),
        ("2026.03.02 3:00:00 +0100", "2026-03-02T02:00:00"),
        ("2026/3/2", "2026-03-02T00:00:00"),
        ("20260302", "2026-03-02T00:00:00"),
        ("20260302030405", "2026-03-02T03:04:05"),
        ("1772416800", "2026-03-02T02:00:00"),
        ("1772416800250", "2026-03-02T02:00:00.250000"),
        ("6-Mar-26", "2026-03-06T00:00:00"),
        ("March 6th, 2026 1:30 PM UTC", "2026-03-06T13:30:00"),
        ("Fri Mar 6 03:00:00 2026 -0800", "2026-03-06T11:00:00"),
        ("Fri Mar 06 2026 03:00:00 GMT+0100 (CET)", "2026-03-06T02:00:00"),
        ("3/14/2026 12:05 AM", "2026-03-14T00:05:00"),
        ("3/3/2026", "2026-03-03T00:00:00"),
    ],
)
def test_a_time_that_has_one_meaning(cell, time):
    assert times(cell) == [time]


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        (["3/4/2026", "3/5/2026"], "nothing settles it"),
        (["26/03/02", "26/03/03"], "nothing settles it"),
        (["3/4/2026", "13/3/2026", "3/14/2026"], "disagree"),
        (["2026-13-02"], "no day of the calendar"),
        (["46083"], "day number"),
        *(([cell], "no time such as") for cell in ("Mar 2026", "6 Mar", "6 Mar 3:00", "12.5")),
        (["2026-03-02 03:00 CST"], "no time such as"),
        (["2099030203"], "no time such as"),
    ],
)
def test_a_time_in_doubt_is_refused(cells, why):
    with pytest.raises(ValueError, match=why):
        times(*cells)


@given(
    st.lists(st.dates(date(2025, 1, 1), date(2026, 12, 31)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y.%m.%d", "%d %b %Y"]),
)
def test_no_order_of_a_date_is_misread(days, form):
    try:
        read = times(*(day.strftime(form) for day in days))
    except ValueError:
        assert "%y" in form or (form[2] == "/" and all(day.day <= 12 for day in days))
    else:
        assert [datetime.fromisoformat(time).date() for time in read] == days
