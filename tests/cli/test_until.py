from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from shunlu.cli.until import until_s
from shunlu.errors import InvalidInput

ZONE = ZoneInfo("Asia/Shanghai")
NOW_S = datetime.fromisoformat("2027-03-01 07:00+08:00").timestamp()


@pytest.mark.parametrize(
    ("text", "local"),
    [
        ("90m", "03-01 08:30"),
        ("1h30m", "03-01 08:30"),
        ("in 1.5 Hours", "03-01 08:30"),
        ("3 days", "03-04 07:00"),
        ("18:00", "03-01 18:00"),
        ("6 PM", "03-01 18:00"),
        ("6:30", "03-02 06:30"),
        ("10:00Z", "03-01 18:00"),
        ("today 6:30", "03-01 06:30"),
        ("tomorrow at 18:00", "03-02 18:00"),
        ("2027-03-05 18:00", "03-05 18:00"),
        ("2027-03-05T10:00:00Z", "03-05 18:00"),
        ("21.03.2027 18:00", "03-21 18:00"),
    ],
)
def test_a_time_is_read_as_people_type_it(text, local):
    expected = datetime.fromisoformat(f"2027-{local}+08:00")
    assert until_s(text, ZONE, None, NOW_S) == expected.timestamp()


@pytest.mark.parametrize("text", ["", "tonight", "25:00", "30", "3 months", "04/03/2027"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(InvalidInput, match="--until"):
        until_s(text, ZONE, None, NOW_S)


def test_a_duration_that_no_timestamp_holds_is_refused():
    with pytest.raises(InvalidInput, match="more than 366 days"):
        until_s("9" * 20 + "d", ZONE, None, NOW_S)
