"""The bookings of all the rooms."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from .series import repeat
from .spans import Span, gaps


class ClashError(Exception):
    """The room is taken."""


@dataclass
class Booking:
    id: int
    room: str
    span: Span
    people: list


class Diary:
    def __init__(self):
        self.bookings = {}
        self._by_day = defaultdict(dict)
        self._ids = itertools.count(1)

    def book(self, room, span, people):
        return self.book_series(room, span, people, "daily", 1)[0]

    def book_series(self, room, first, people, every, times):
        people = list(dict.fromkeys(people))
        if not people:
            raise ValueError("a booking needs someone to pay for it")
        spans = repeat(first, every, times)
        if any(span.overlaps(first) for span in spans[1:]):
            raise ClashError("the meetings of the series overlap")
        for span in spans:
            self._require_free(room, span)
        made = [Booking(next(self._ids), room, span, people) for span in spans]
        for booking in made:
            self._enter(booking)
        return made

    def invite(self, booking_id, person):
        people = self.bookings[booking_id].people
        if person not in people:
            people.append(person)

    def move(self, booking_id, start):
        booking = self.bookings[booking_id]
        span = booking.span.moved_to(start)
        self._require_free(booking.room, span, but=booking)
        booking.span = span
        self.cancel(booking_id)
        self._enter(booking)

    def cancel(self, booking_id):
        booking = self.bookings.pop(booking_id)
        for day in booking.span.days():
            self._by_day[day].pop(booking_id, None)

    def on(self, day):
        return sorted(self._by_day[day].values(), key=lambda booking: (booking.span, booking.room))

    def free(self, rooms, window):
        """When all of these rooms are free."""
        return gaps([b.span for day in window.days() for b in self.on(day) if b.room in rooms], window)

    def _enter(self, booking):
        self.bookings[booking.id] = booking
        for day in booking.span.days():
            self._by_day[day][booking.id] = booking

    def _require_free(self, room, span, but=None):
        for day in span.days():
            for other in self.on(day):
                if other is not but and other.room == room and other.span.overlaps(span):
                    raise ClashError(f"{room} is taken by booking {other.id}")
