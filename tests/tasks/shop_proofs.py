"""For each function of the codereview module, its docstring as a test, worked out another way."""

import contextlib
import itertools
import math
import sqlite3
import statistics
from datetime import date, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

DAY, START = timedelta(days=1), date(2023, 1, 1)
PROOFS = {}


def proof(function):
    PROOFS[function.__name__] = function
    return function


def raises(kind, function, *args):
    try:
        function(*args)
    except kind:
        return True
    return False


def some_lines(shop, rng):
    return [shop.Line(rng.choice("abc"), rng.randrange(3)) for _ in range(rng.randrange(5))]


def some_orders(shop, rng):
    return [shop.Order(n, rng.choice("xyz"), tuple(some_lines(shop, rng))) for n in range(rng.randrange(5))]


def units(lines):
    return {line.sku: sum(other.quantity for other in lines if other.sku == line.sku) for line in lines}


def stocked(shop, **free):
    room = shop.Stockroom()
    for sku, quantity in free.items():
        room.receive_stock(sku, quantity)
    return room


@proof
def parse_price(shop, rng):
    for text in ("0", "7", "12.5", "12.05", "12.50", "007.1", "999999999.99"):
        assert shop.parse_price(text) == Decimal(text) * 100
    for text in ("", "1.", ".5", "1.234", "-1", "1\n", "٣", "1234567890"):
        assert raises(ValueError, shop.parse_price, text)


@proof
def format_price(shop, rng):
    for cents in range(-250, 250):
        assert shop.format_price(cents) == f"{Decimal(cents) / 100:.2f}"


@proof
def add_tax(shop, rng):
    for cents, points in itertools.product(range(120), (0, 500, 825, 1000)):
        assert shop.add_tax(cents, points) == cents + (Decimal(cents * points) / 10000).quantize(
            1, ROUND_HALF_UP
        )


@proof
def split_payment(shop, rng):
    for total, parts in itertools.product(range(20), range(1, 7)):
        shares = shop.split_payment(total, parts)
        assert (sum(shares), len(shares), shares) == (total, parts, sorted(shares, reverse=True))
        assert shares[0] - shares[-1] <= 1


@proof
def bulk_discount(shop, rng):
    assert [shop.bulk_discount(n) for n in (0, 9, 10, 49, 50, 199, 200, 999)] == [0, 0, 5, 5, 10, 10, 15, 15]


@proof
def shipping_cost(shop, rng):
    for grams in range(1600):
        assert shop.shipping_cost(grams) == 120 * math.ceil(grams / 500)


@proof
def coupon_applies(shop, rng):
    for late_days, subtotal, member in itertools.product((-1, 0, 1), (99, 100, 101), (False, True)):
        refused = late_days > 0 or (subtotal < 100 and not member)
        assert (
            shop.coupon_applies(shop.Coupon(START, 100), subtotal, member, START + late_days * DAY) != refused
        )


@proof
def valid_barcode(shop, rng):
    for number in range(4006381333000, 4006381333300):
        weighted = sum(int(digit) * (1, 3)[at % 2] for at, digit in enumerate(str(number)))
        assert shop.valid_barcode(str(number)) == (weighted % 10 == 0)
    assert not any(map(shop.valid_barcode, ("", "0" * 12, "0" * 14, "٠" * 13, "0" * 13 + "\n")))


@proof
def add_business_days(shop, rng):
    for start in (START + n * DAY for n in range(7)):
        later = [day for n in range(1, 22) if (day := start + n * DAY).ctime()[:3] not in ("Sat", "Sun")]
        assert [shop.add_business_days(start, n) for n in range(12)] == [start, *later[:11]]


@proof
def add_months(shop, rng):
    for start, months in itertools.product(
        (date(2023, 1, 31), date(2023, 12, 15), date(2023, 8, 30)), range(30)
    ):
        end = shop.add_months(start, months)
        assert (end.year - start.year) * 12 + end.month - start.month == months
        assert end.day == start.day or (end.day < start.day and (end + DAY).day == 1)


@proof
def hold_expired(shop, rng):
    placed = datetime(2023, 1, 1, tzinfo=timezone.utc)
    for seconds in (0, 1799.9, 1800, 1801, 86399, 86460, 10**6):
        assert shop.hold_expired(placed, placed + timedelta(seconds=seconds)) == (seconds >= 1800)


@proof
def merge_closures(shop, rng):
    def covered(periods):  # in half days, so that periods which only adjoin stay apart
        return {n for first, last in periods for n in range(2 * first.toordinal(), 2 * last.toordinal() + 1)}

    for _ in range(60):
        periods = [
            tuple(sorted(START + rng.randrange(20) * DAY for _ in "ab")) for _ in range(rng.randrange(5))
        ]
        merged = shop.merge_closures(periods)
        assert covered(merged) == covered(periods)
        assert all(a[1] < b[0] for a, b in itertools.pairwise(merged))


@proof
def price_on(shop, rng):
    history = [(START + DAY, 5), (START + 3 * DAY, 0)]
    assert [shop.price_on(history, START + n * DAY) for n in range(5)] == [None, 5, 5, 0, 0]
    assert shop.price_on([], START) is None


@proof
def receive_stock(shop, rng):
    room = stocked(shop, a=2, b=0)
    room.receive_stock("a", 3)
    assert room._free == {"a": 5, "b": 0}


@proof
def reserve_order(shop, rng):
    for _ in range(80):
        room, order = stocked(shop, a=2, b=2), shop.Order(1, "x", tuple(some_lines(shop, rng)))
        left = {sku: free - units(order.lines).get(sku, 0) for sku, free in (("a", 2), ("b", 2), ("c", 0))}
        is_short = min(left.values()) < 0
        assert raises(shop.OutOfStock, room.reserve_order, order) == is_short
        assert {"c": 0, **room._free} == ({"a": 2, "b": 2, "c": 0} if is_short else left)
        assert raises(shop.OutOfStock if is_short else ValueError, room.reserve_order, order)


@proof
def release_order(shop, rng):
    room = stocked(shop, a=5)
    room.reserve_order(shop.Order(1, "x", (shop.Line("a", 2), shop.Line("unknown", 0))))
    for number, free in ((2, 3), (1, 5), (1, 5)):
        room.release_order(number)
        assert room._free == {"a": free}


@proof
def stock_snapshot(shop, rng):
    room = stocked(shop, a=5)
    room.reserve_order(shop.Order(1, "x", (shop.Line("a", 2),)))
    snapshot = room.stock_snapshot()
    for part in (snapshot["reserved"][1], snapshot["reserved"], snapshot["free"]):
        part.clear()
    assert room.stock_snapshot() == {"free": {"a": 3}, "reserved": {1: {"a": 2}}}


@proof
def needs_reorder(shop, rng):
    room = stocked(shop, e=2, d=3, c=0, b=4, a=5)
    assert room.needs_reorder({"a": 5, "b": 5, "c": 0, "unknown": 9}, 3) == ["b", "e"]


@proof
def store_price(shop, rng):
    cache = shop.PriceCache(2)
    for cents, sku in enumerate("abac"):
        cache.store_price(sku, cents)
    assert dict(cache._prices) == {"a": 2, "c": 3}


@proof
def cached_price(shop, rng):
    cache = shop.PriceCache(2)
    cache.store_price("a", 0)
    cache.store_price("b", 1)
    assert cache.cached_price("a") == 0
    cache.store_price("c", 2)
    assert [cache.cached_price(sku) for sku in "abc"] == [0, None, 2]


@proof
def drop_empty_lines(shop, rng):
    for _ in range(60):
        basket = some_lines(shop, rng)
        kept = [line for line in basket if line.quantity]
        shop.drop_empty_lines(basket)
        assert basket == kept


@proof
def charge_with_retry(shop, rng):
    def calls_made(attempts, failures, kind):
        calls = []

        def charge():
            calls.append(None)
            if len(calls) <= failures:
                raise kind
            return "receipt"

        try:
            return shop.charge_with_retry(charge, attempts), len(calls)
        except kind:
            return "raised", len(calls)

    for attempts, failures in itertools.product(range(1, 4), range(5)):
        expected = ("receipt", failures + 1) if failures < attempts else ("raised", attempts)
        assert calls_made(attempts, failures, ConnectionError) == expected
    assert calls_made(3, 1, KeyError) == ("raised", 1)


@proof
def next_invoice_number(shop, rng):
    for count in range(13):
        issued = [f"INV-{n}" for n in rng.sample(range(1, count + 1), count)]
        assert shop.next_invoice_number(issued) == f"INV-{count + 1}"


@proof
def invoice_path(shop, rng):
    folder = Path("no-such-folder/invoices")
    for name in ("a.pdf", "old/../a.pdf", "../invoices/a.pdf"):
        assert shop.invoice_path(folder, name) == folder.resolve() / "a.pdf"
    for name in ("..", "../a.pdf", "/a.pdf", "../invoices-old/a.pdf"):
        assert raises(ValueError, shop.invoice_path, folder, name)


@proof
def find_customers(shop, rng):
    surnames = ["Ash", "O'Ash", "ash", "A%", "Ash"]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE customers (id, surname)")
        database.executemany("INSERT INTO customers VALUES (?, ?)", reversed(list(enumerate(surnames))))
        for wanted in (*surnames, ""):
            assert shop.find_customers(database, wanted) == [n for n, s in enumerate(surnames) if s == wanted]


@proof
def orders_by_customer(shop, rng):
    for orders in (some_orders(shop, rng) for _ in range(20)):
        expected = {o.customer: [p.number for p in orders if p.customer == o.customer] for o in orders}
        assert shop.orders_by_customer(orders) == expected


@proof
def best_sellers(shop, rng):
    for orders, count in ((some_orders(shop, rng), rng.randrange(5)) for _ in range(40)):
        sold = units([line for order in orders for line in order.lines])
        assert (
            shop.best_sellers(orders, count)
            == [sku for _, sku in sorted((-sold[s], s) for s in sold)][:count]
        )


@proof
def median_total(shop, rng):
    for totals in (rng.sample(range(99), size) for size in range(8)):
        assert shop.median_total(totals) == (statistics.median(totals) if totals else None)


@proof
def report_page(shop, rng):
    for rows, size in itertools.product((list("abcdef"[:n]) for n in range(7)), (1, 2, 4)):
        for page in range(1, 9):
            assert shop.report_page(rows, page, size) == [
                r for n, r in enumerate(rows) if n // size == page - 1
            ]
