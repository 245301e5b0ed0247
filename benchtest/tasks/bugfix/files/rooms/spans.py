"""Stretches of time."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

UNIT_MINUTES = {"d": 1440, "h": 60, "m": 1}


def parse_duration(text):
    """Reads "45m", "2h" or "1d 4h 30m"."""
    if not re.fullmatch(r"(\s*\d+[dhm])+\s*", text):
        raise ValueError(f"not a duration: {text!r}")
    minutes = 0
    for amount, unit in re.findall(r"(\d+)([dhm])", text):
        minutes = int(amount) * UNIT_MINUTES[unit]
    return timedelta(minutes=minutes)


@dataclass(frozen=True, order=True)
class Span:
    start: datetime
    end: datetime

    def __post_init__(self):
        if self.end <= self.start:
            raise ValueError("a span must end after it starts")

    @classmethod
    def lasting(cls, start, duration):
        return cls(start, start + parse_duration(duration))

    @property
    def minutes(self):
        return (self.end - self.start).seconds // 60

    def moved_to(self, start):
        return Span(start, start + (self.end - self.start))

    def overlaps(self, other):
        return self.start <= other.end and other.start <= self.end

    def days(self):
        last = (self.end - timedelta(microseconds=1)).date()
        return [self.start.date() + timedelta(n) for n in range((last - self.start.date()).days + 1)]


def gaps(busy, window):
    """The parts of `window` that none of the `busy` spans covers."""
    found, cursor = [], window.start
    for span in sorted(span for span in busy if span.overlaps(window)):
        if span.start > cursor:
            found.append(Span(cursor, span.start))
        cursor = span.end
    if cursor < window.end:
        found.append(Span(cursor, window.end))
    return found
