"""The days that a request speaks of, in digits or in English."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

_MONTHS = re.findall(r"\w+", "january february march april may june july august september october november december")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_AGO = {"today": 0, "this morning": 0, "yesterday": 1, "last night": 1, "day before yesterday": 2}
_YEARS_BACK = 10
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r"|sept)\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?:,? (?P<year>\d{4}))?"
_IN_DIGITS = re.compile(r"(?<!\d)(?P<year>20\d\d)[-_./]?(?P<month>[01]\d)[-_./]?(?P<day>[0-3]\d)(?!\d)")
_SPELLINGS = (
    _IN_DIGITS,
    re.compile(rf"\b{_MONTH} (?:the )?{_DAY}\b{_YEAR}"),
    re.compile(rf"\b{_DAY} (?:of )?{_MONTH}\b{_YEAR}"),
)
_RELATIVE = re.compile(rf"\b(?:(\d\d?|{'|'.join(_COUNTS)}) days ago|{'|'.join([*_AGO, *_WEEKDAYS])})\b")


def days_in(request: str, today: date | None) -> Iterator[list[date]]:
    """Yield what each mention may mean, likeliest first: a day without its year is the latest such day."""
    text = request.lower()
    for found in (found for spelling in _SPELLINGS for found in spelling.finditer(text)):
        years = (
            [int(found["year"])] if found["year"] else range(today.year, today.year - _YEARS_BACK, -1) if today else []
        )
        yield [day for year in years for day in _day(year, found["month"], found["day"])]
    for found in _RELATIVE.finditer(text) if today else ():
        assert today
        if found[0] in _WEEKDAYS:
            ago = (today.weekday() - _WEEKDAYS.index(found[0])) % 7 or 7
        else:
            ago = _COUNTS.get(found[1]) or int(found[1]) if found[1] else _AGO[found[0]]
        yield [today - timedelta(ago)]


def without_days(request: str) -> str:
    text = request.lower()
    for spelling in (*_SPELLINGS, _RELATIVE):
        text = spelling.sub(" ", text)
    return text


def day_of(name: str) -> date | None:
    """Read the day in a note's name, such as `log/2025-03-18.md` or `2025/03/18.md`."""
    found = _IN_DIGITS.search(name)
    return next(_day(int(found["year"]), found["month"], found["day"]), None) if found else None


def _day(year: int, month: str, day: str) -> Iterator[date]:
    number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
    with suppress(ValueError):
        yield date(year, number, int(day))
