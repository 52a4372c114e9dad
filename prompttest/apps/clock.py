"""Tells the present date and time, which many prompts hold, from the rest of a text."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import cache

_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp][Mm])?"


def without_now(text: str) -> str:
    """Puts a mark for today's date, with its weekday and time, and for any time that has seconds."""
    return _pattern_for(datetime.now(UTC).date()).sub("{now}", text)


def times_in(text: str) -> list[str]:
    """Gives what `without_now` replaces."""
    return _pattern_for(datetime.now(UTC).date()).findall(text)


@cache
def _pattern_for(today: date) -> re.Pattern[str]:
    spellings = []
    # It is one of these days in every time zone.
    for each in (today - timedelta(days=1), today, today + timedelta(days=1)):
        day, month, name = rf"0?{each.day}(?:st|nd|rd|th)?", rf"0?{each.month}", rf"{each:%b}[a-z]*"
        spellings.append(rf"{each.year}[-/]{month}[-/]{day}")
        spellings.append(rf"(?:{name} {day}|{day} {name}|{month}/{day}|{day}[./]{month})[,./]? ?{each.year}")
    weekday = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? "
    return re.compile(
        rf"\b(?:(?:{weekday})?(?:{'|'.join(spellings)})(?!\d)(?:(?:T|,? |,? at ){_TIME})?"
        rf"|(?=\d\d?:\d\d:\d\d){_TIME})"
    )
