import unittest
from datetime import datetime

from rooms.billing import invoices
from rooms.diary import ClashError, Diary
from rooms.spans import Span

NINE = datetime(2025, 3, 3, 9)


class Rooms(unittest.TestCase):
    def test_a_room_is_not_booked_twice(self):
        diary = Diary()
        diary.book("oak", Span.lasting(NINE, "2h"), ["ana"])
        with self.assertRaises(ClashError):
            diary.book("oak", Span.lasting(NINE.replace(hour=10), "30m"), ["bo"])

    def test_two_people_pay_half_each(self):
        diary = Diary()
        diary.book("oak", Span.lasting(NINE, "50m"), ["ana", "bo"])
        self.assertEqual(invoices(diary, {"oak": 250}, 2025, 3), {"ana": 500, "bo": 500})
