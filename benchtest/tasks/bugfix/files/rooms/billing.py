"""What each person owes."""

import math
from collections import Counter


def price_cents(span, quarter_cents):
    return math.ceil(span.minutes / 15) * quarter_cents


def shares(cents, people):
    return dict.fromkeys(people, round(cents / len(people)))


def invoices(diary, rates, year, month):
    """Cents by person, for the bookings that start in that month. `rates` are by room, for a quarter."""
    owed = Counter()
    for booking in diary.bookings.values():
        if (booking.span.start.year, booking.span.start.month) == (year, month):
            owed.update(shares(price_cents(booking.span, rates[booking.room]), booking.people))
    return dict(owed)
