"""Two tests for each report, so that each bug is worth the same, and those that guard against a hasty fix."""

import unittest
from datetime import date, datetime, timedelta

from rooms.billing import invoices, price_cents, shares
from rooms.diary import ClashError, Diary
from rooms.series import repeat
from rooms.spans import Span, gaps, parse_duration


def at(hour, day=3):
    return datetime(2025, 3, day, hour)


def span(start, end, day=3):
    return Span(at(start, day), at(end, day))


def monthly(first, times):
    return [one.start.date() for one in repeat(Span.lasting(first, "1h"), "monthly", times)]


class Case(unittest.TestCase):
    def setUp(self):
        self.diary = Diary()


class Reports(Case):
    def test_1_hours_and_minutes_add_up(self):
        self.assertEqual(parse_duration("1h30m"), timedelta(minutes=90))

    def test_1_so_do_three_parts(self):
        self.assertEqual(parse_duration("2d 4h 5m"), timedelta(days=2, hours=4, minutes=5))

    def test_2_a_meeting_may_start_as_another_ends(self):
        self.diary.book("oak", span(9, 10), ["ana"])
        self.diary.book("oak", span(10, 11), ["bo"])
        self.assertEqual(len(self.diary.on(date(2025, 3, 3))), 2)

    def test_2_a_meeting_may_end_as_another_starts(self):
        self.assertFalse(span(8, 9).overlaps(span(9, 10)))
        self.assertFalse(span(9, 10).overlaps(span(8, 9)))

    def test_3_several_days_are_charged(self):
        self.diary.book("oak", Span(at(9), at(17, day=5)), ["ana"])
        self.assertEqual(invoices(self.diary, {"oak": 10}, 2025, 3), {"ana": 2240})

    def test_3_a_whole_day_has_its_minutes(self):
        self.assertEqual(Span(at(9), at(9, day=4)).minutes, 1440)

    def test_4_the_day_comes_back_after_a_short_month(self):
        self.assertEqual([day.day for day in monthly(datetime(2025, 1, 31, 9), 5)], [31, 28, 31, 30, 31])

    def test_4_also_across_a_leap_year(self):
        days = monthly(datetime(2023, 12, 30, 9), 4)
        self.assertEqual(days[1:], [date(2024, 1, 30), date(2024, 2, 29), date(2024, 3, 30)])

    def test_5_the_shares_add_up(self):
        self.diary.book("oak", span(9, 10), ["ana", "bo", "cy"])
        self.assertEqual(sum(invoices(self.diary, {"oak": 250}, 2025, 3).values()), 1000)

    def test_5_those_listed_first_pay_the_odd_cents(self):
        self.assertEqual(
            shares(1003, ["di", "cy", "bo", "ana"]), {"di": 251, "cy": 251, "bo": 251, "ana": 250}
        )

    def test_6_a_short_meeting_does_not_end_a_long_one(self):
        self.diary.book("oak", span(9, 17), ["ana"])
        self.diary.book("elm", span(10, 11), ["bo"])
        self.assertEqual(self.diary.free(["oak", "elm"], span(8, 18)), [span(8, 9), span(17, 18)])

    def test_6_nor_do_several(self):
        self.assertEqual(gaps([span(13, 14), span(7, 19), span(10, 11)], span(8, 18)), [])

    def test_7_a_guest_joins_one_meeting(self):
        made = self.diary.book_series("oak", span(9, 10), ["ana"], "weekly", 3)
        self.diary.invite(made[1].id, "guest")
        self.assertEqual([booking.people for booking in made], [["ana"], ["ana", "guest"], ["ana"]])

    def test_7_and_pays_for_that_one(self):
        made = self.diary.book_series("oak", span(9, 10), ["ana"], "weekly", 3)
        self.diary.invite(made[0].id, "guest")
        self.assertEqual(invoices(self.diary, {"oak": 100}, 2025, 3), {"ana": 1000, "guest": 200})

    def test_8_a_moved_meeting_leaves_its_old_day(self):
        booking = self.diary.book("oak", span(9, 10), ["ana"])
        self.diary.move(booking.id, at(14, day=6))
        self.assertEqual((self.diary.on(date(2025, 3, 3)), self.diary.on(date(2025, 3, 6))), ([], [booking]))

    def test_8_and_is_gone_from_every_day_once_cancelled(self):
        booking = self.diary.book("oak", Span(at(20), at(8, day=5)), ["ana"])
        self.diary.move(booking.id, at(20, day=5))
        self.diary.cancel(booking.id)
        self.assertEqual([day for day in range(1, 10) if self.diary.on(date(2025, 3, day))], [])


class StillWorks(Case):
    def test_a_bad_duration_is_refused(self):
        for text in ("", "90", "1h 30", "1w"):
            with self.assertRaises(ValueError):
                parse_duration(text)

    def test_a_started_quarter_is_charged(self):
        self.assertEqual([price_cents(Span.lasting(at(9), t), 7) for t in ("1m", "15m", "16m")], [7, 7, 14])

    def test_a_meeting_inside_another_clashes(self):
        self.assertTrue(span(9, 12).overlaps(span(10, 11)) and span(10, 11).overlaps(span(9, 12)))

    def test_a_meeting_that_ends_at_midnight_is_on_one_day(self):
        self.assertEqual(Span(at(22), at(0, day=4)).days(), [date(2025, 3, 3)])

    def test_weekly_meetings_are_a_week_apart(self):
        self.assertEqual(repeat(span(9, 10), "weekly", 3), [span(9, 10, day) for day in (3, 10, 17)])

    def test_a_series_that_clashes_books_nothing(self):
        self.diary.book("oak", span(9, 10, day=17), ["ana"])
        with self.assertRaises(ClashError):
            self.diary.book_series("oak", span(9, 10), ["bo"], "weekly", 4)
        self.assertEqual(len(self.diary.bookings), 1)

    def test_a_refused_move_changes_nothing(self):
        booking = self.diary.book("oak", span(9, 10), ["ana"])
        self.diary.book("oak", span(9, 12, day=4), ["bo"])
        with self.assertRaises(ClashError):
            self.diary.move(booking.id, at(10, day=4))
        self.assertEqual((booking.span, self.diary.on(date(2025, 3, 3))), (span(9, 10), [booking]))
        self.assertIs(self.diary.bookings[booking.id], booking)

    def test_a_meeting_may_move_over_itself(self):
        booking = self.diary.book("oak", span(9, 12), ["ana"])
        self.diary.move(booking.id, at(10))
        self.assertEqual((booking.span, self.diary.on(date(2025, 3, 3))), (span(10, 13), [booking]))

    def test_an_empty_room_is_free_all_day(self):
        self.diary.book("elm", span(9, 12), ["ana"])
        self.assertEqual(self.diary.free(["oak"], span(8, 18)), [span(8, 18)])

    def test_another_month_is_not_billed(self):
        self.diary.book("oak", span(9, 10), ["ana"])
        self.assertEqual(invoices(self.diary, {"oak": 100}, 2025, 4), {})
