"""Dates as files write them, turned into as much of 2024-05-17T14:03:00 as they state."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

_LENGTHS = {6: 19, 3: 10, 2: 7, 1: 4}  # of the text, by the count of numbers that it states
_YEARS = range(1000, 2200)
_UNSET_CLOCKS = ("1601-01-01T00:00:00", "1904-01-01T00:00:00", "1970-01-01T00:00:00")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NAME = (
    r"(?<![a-z])(?P<month>jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)
_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_COMPACT_DAY = rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
_HALF_DAY = r"(\W?(?P<half>[ap])m(?![a-z]))?"
_TIME = r"(?P<hour>\d\d?)(?P<colon>[-:.]) ?(?P<minute>\d\d?)((?P=colon) ?(?P<second>\d\d?))?"
_TIME += _HALF_DAY
# "17 May 2024", "May 17, 2024", "May 2024", and 17.05.2024 or 05/17/2024.
_YEAR_LAST = (
    rf"(?<!\d){_DAY}[ ._-]*{_MONTH_NAME}[ .,_-]*{_YEAR}",
    rf"{_MONTH_NAME}[ ._-]*({_DAY}(st|nd|rd|th)?[ ,_-]+)?{_YEAR}",
    rf"(?<!\d){_DAY}(?P<mark>[./_-]){_MONTH}(?P=mark){_YEAR}",
)

_IN_A_FIELD = (
    rf"^(D:)?{_COMPACT_DAY}([T ]?(?P<hour>\d\d):?(?P<minute>\d\d):?(?P<second>\d\d)?)?",
    rf"^(D:)?{_YEAR}(?P<month>\d\d)$",
    rf"^(D:)?{_YEAR}(?!\d)([-:/. ] ?{_MONTH}([-:/. ] ?{_DAY}([T :_]+{_TIME})?)?)?",
    rf"{_MONTH_NAME} +{_DAY} {_TIME} {_YEAR}",  # as C's `asctime` writes it
    *(rf"{day}(?!\d)([ ,]+{_TIME})?" for day in _YEAR_LAST),
)
_ANY_MARKS = re.compile(r"^(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)[^-+\d](\d\d)")
# Its start would pass for a date of which only the year is known.
_DAMAGED = re.compile(r"\d{4}[-:\d]{0,4}[^-+:/.,T\d\s]\S*\d \d\d:")

# A name's time needs its seconds, or a counter would pass for one.
_NAMED_TIME = (
    r"(\D{0,7}?(?P<hour>\d\d?)[-._h:]?(?P<minute>\d\d)[-._m:]?(?P<second>\d\d)(\d{3})?"
    rf"{_HALF_DAY})?(?!\d)"
)
_IN_A_NAME = (
    rf"(?<!\d){_YEAR}(?P<mark>[-._ ])(?P<month>\d\d)(?P=mark)(?P<day>\d\d){_NAMED_TIME}",
    rf"(?<!\d){_COMPACT_DAY}{_NAMED_TIME}",
    *(rf"{day}{_NAMED_TIME}" for day in _YEAR_LAST),
    rf"^{_YEAR}-(?P<month>\d\d)(?![-._]?\d)",
)
# Hashes, UUIDs and Flickr's names, whose digits may look like a date by chance.
_IDENTIFIER = re.compile(
    r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|^\d+_(?=\d*[a-f])[\da-f]{10}(?![^\W_])"
    r"|(?<![\da-f])(?=\d*[a-f]+\d+[a-f])[\da-f]{16,}"
)
_MILLISECONDS = re.compile(r"(?i)(?:FB_IMG_|mmexport|wx_camera_)(1\d{9})\d{3}(?!\d)")
_FIRST_NAMED_YEAR = 1900
_LONGEST = 300  # characters that are looked at


def parse_date(text: str) -> str | None:
    """A field's date, by the clock that it states. A time zone after it is not applied."""
    text = _ANY_MARKS.sub(r"\1-\2-\3 \4:\5:\6", text[:_LONGEST].strip("\0 \t\r\n"))
    if _DAMAGED.match(text):
        return None
    for numbers in _matches(_IN_A_FIELD, text):
        if found := _valid_part(numbers):
            return None if found in _UNSET_CLOCKS else found
    return None


def date_in_name(name: str) -> str | None:
    """As in IMG-20220121-WA0004.jpg, or in "Screenshot 2024-05-17 at 2.03.00 PM.png"."""
    if counted := _MILLISECONDS.search(name):
        return datetime.fromtimestamp(int(counted[1]), UTC).date().isoformat()
    for numbers in _matches(_IN_A_NAME, _IDENTIFIER.sub(" ", name[:_LONGEST])):
        found = _valid_part(numbers)
        is_whole = found and len(found) >= _LENGTHS[min(len(numbers), 3)]
        if is_whole and _FIRST_NAMED_YEAR <= numbers[0] <= date.today().year + 1:
            return found
    return None


def is_same_moment(first: str | None, second: str | None) -> bool:
    """Whether two clocks could have shown these times at once, in different time zones."""
    if not (first and second and "T" in first and "T" in second):
        return False
    apart = abs(datetime.fromisoformat(first) - datetime.fromisoformat(second))
    slack, step = timedelta(seconds=2), timedelta(minutes=15)
    return apart <= timedelta(hours=14) + slack and (apart + slack) % step <= 2 * slack


def _matches(patterns: Sequence[str], text: str) -> Iterator[list[int]]:
    """The year, month, day, hour, minute and second of each, as far as they are stated."""
    for pattern in patterns:
        for match in re.finditer(pattern, text, re.IGNORECASE):
            yield _numbers(match)


def _numbers(match: re.Match[str]) -> list[int]:
    parts = match.groupdict()
    year, month = int(parts["year"]), parts.get("month")
    if month is None:
        return [year]
    month = int(month) if month.isdigit() else _MONTHS.index(month[:3].casefold()) + 1
    if parts.get("day") is None:
        return [year, month]
    day = int(parts["day"])
    if parts.get("mark") and match.start("day") < match.start("year"):
        if month > 12:
            day, month = month, day
        elif day <= 12 and day != month and parts["mark"] != ".":
            return [year]  # 05/06/2024 is in May in America, and in June elsewhere
    if parts.get("hour") is None:
        return [year, month, day]
    hour = int(parts["hour"])
    if half := parts.get("half"):
        hour = hour % 12 + 12 * (half.lower() == "p")
    if hour == 24:  # some phones count the hour after midnight so, on the right day
        hour = 0
    return [year, month, day, hour, int(parts["minute"]), int(parts["second"] or 0)]


def _valid_part(numbers: list[int]) -> str | None:
    """The longest start that is a real date. People write zeros for what they do not know."""
    for count, length in _LENGTHS.items():
        if count <= len(numbers) and numbers[0] in _YEARS:
            year, month, day, hour, minute, second = numbers[:count] + [1] * (6 - count)
            with suppress(ValueError):
                return datetime(year, month, day, hour, minute, second).isoformat()[:length]
    return None
