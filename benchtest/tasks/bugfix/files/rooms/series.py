"""The times of a meeting that repeats."""

import calendar
from datetime import timedelta


def add_months(moment, count):
    year, month = divmod(moment.year * 12 + moment.month - 1 + count, 12)
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


STEPS = {
    "daily": lambda moment, count: moment + timedelta(days=count),
    "weekly": lambda moment, count: moment + timedelta(weeks=count),
    "monthly": add_months,
}


def repeat(first, every, times):
    if every not in STEPS or times < 1:
        raise ValueError(f"cannot repeat {every}, {times} times")
    spans = [first]
    while len(spans) < times:
        spans.append(first.moved_to(STEPS[every](spans[-1].start, 1)))
    return spans
