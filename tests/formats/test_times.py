from datetime import UTC, datetime, timedelta

import pytest

from streamhmm.formats.times import parse_time, parse_zone

ELEVEN = 1_772_622_000  # 2026-03-04T11:00:00Z


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-04T11:00:00.25Z",
        "2026-03-04t11:00:00.250000000z",
        "2026-03-04 11:00:00.25",
        "2026-03-04 11:00:00.25 UTC",
        "2026-03-04T12:30:00.25+01:30",
        datetime(2026, 3, 4, 11, 0, 0, 250_000, UTC),
        ELEVEN + 0.25,
        f" {ELEVEN}.25 ",
        ELEVEN * 10**3 + 250,
        ELEVEN * 10**6 + 250_000,
        str(ELEVEN * 10**9 + 250_000_000),
    ],
)
def test_every_spelling_gives_the_same_time(value):
    assert parse_time(value) == ELEVEN + 0.25


def test_a_zone_applies_only_to_a_time_without_one():
    oslo = parse_zone("Europe/Oslo")
    assert parse_time("2026-03-04T12:00:00", oslo) == ELEVEN
    assert parse_time("2026-03-04T11:00:00Z", oslo) == ELEVEN
    assert parse_time(ELEVEN, oslo) == ELEVEN


@pytest.mark.parametrize(
    "value", ["", "noon", "04/03/2026", "nan", float("inf"), 1e30, 10**400, True, None, [1]]
)
def test_anything_else_is_refused(value):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(value)


@pytest.mark.parametrize(("name", "hours"), [("utc", 0), ("+0530", 5.5), ("GMT-03:30", -3.5)])
def test_a_zone_may_be_an_offset(name, hours):
    assert parse_zone(name).utcoffset(None) == timedelta(hours=hours)


@pytest.mark.parametrize("name", ["Europe/Olso", "Europe", "", "+25:00"])
def test_an_unknown_zone_is_named(name):
    with pytest.raises(ValueError, match="is not a time zone"):
        parse_zone(name)
