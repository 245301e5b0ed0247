"""Arithmetic and reasoning with a number for an answer, from one step to several."""

from __future__ import annotations

from random import Random

from benchtest.grading.answers.number import Number
from benchtest.tasks.suites.builtin.draft import GOODS, NAMES, Draft


def _asked(question: str, answer: int) -> Draft:
    prompt = f'{question}\nKeep any working short. End with "Answer: " and the number, with nothing after it.'
    return Draft(prompt, 384, Number(answer))


def addition(rng: Random) -> Draft:
    a, b = rng.randint(12, 89), rng.randint(12, 89)
    return _asked(f"What is {a} + {b}?", a + b)


def expression(rng: Random) -> Draft:
    a, b, c, d = rng.randint(23, 98), rng.randint(13, 49), rng.randint(3, 9), rng.randint(11, 32)
    return _asked(f"What is {a} * {b} - {c} * {d}?", a * b - c * d)


def change(rng: Random) -> Draft:
    first, second = rng.sample(GOODS, 2)
    counts, prices = rng.sample(range(2, 9), 2), rng.sample(range(6, 30), 2)
    cost = counts[0] * prices[0] + counts[1] * prices[1]
    paid = (cost // 50 + rng.randint(1, 3)) * 50
    return _asked(
        f"{rng.choice(NAMES)}, who is {rng.randint(21, 68)} years old, buys {counts[0]} {first} at "
        f"${prices[0]} each and {counts[1]} {second} at ${prices[1]} each, and pays with ${paid}. "
        "How many dollars is the change?",
        paid - cost,
    )


def percentages(rng: Random) -> Draft:
    price, rise, fall = rng.randint(2, 24) * 100, rng.choice((10, 20, 30, 50)), rng.choice((10, 20, 40, 60))
    return _asked(
        f"A price of ${price} goes up by {rise}%. The new price then goes down by {fall}%. "
        "What is the final price in dollars?",
        price * (100 + rise) * (100 - fall) // 10_000,
    )


def equation(rng: Random) -> Draft:
    x, right, shift = rng.randint(-19, 39), rng.randint(2, 6), rng.randint(2, 15)
    left = right + rng.randint(2, 7)
    rest = left * (x + shift) - right * x
    return _asked(f"Solve for x: {left} * (x + {shift}) = {right} * x {'-+'[rest >= 0]} {abs(rest)}", x)


def duration(rng: Random) -> Draft:
    leaves, rides, waits = rng.randint(6 * 60, 15 * 60), rng.randint(95, 400), rng.randint(7, 35)
    start, end = (f"{minute // 60:02}:{minute % 60:02}" for minute in (leaves, leaves + rides + waits))
    return _asked(
        f"A train leaves at {start} and arrives at {end} on the same day. On the way it stands still for "
        f"{waits} minutes. For how many minutes is it moving?",
        rides,
    )


def transfers(rng: Random) -> Draft:
    held = {name: rng.randint(40, 80) for name in rng.sample(NAMES, 3)}
    lines = [f"{name} has {count} coins." for name, count in held.items()]
    for _ in range(4):
        (giver, taker), count = rng.sample(list(held), 2), rng.randint(2, 9)
        held[giver], held[taker] = held[giver] - count, held[taker] + count
        lines.append(f"{giver} gives {count} coins to {taker}.")
    return _asked(f"{' '.join(lines)} How many coins does {taker} have now?", held[taker])


def multiples(rng: Random) -> Draft:
    last, (a, b) = rng.randint(120, 900), rng.choice(((4, 6), (6, 9), (3, 5), (4, 10), (6, 8), (5, 7)))
    return _asked(
        f"How many whole numbers from 1 to {last} can be divided exactly by {a} or by {b}, or by both?",
        sum(number % a == 0 or number % b == 0 for number in range(1, last + 1)),
    )


KINDS = (addition, expression, change, percentages, equation, duration, transfers, multiples)
