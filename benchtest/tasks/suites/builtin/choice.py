"""Multiple choice. The options are shuffled, so always picking one letter gets a quarter."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from random import Random
from typing import Final

from benchtest.grading.answers.choice import Choice
from benchtest.tasks.suites.builtin.draft import NAMES, WEEKDAYS, Draft

_LETTERS: Final = ("A", "B", "C", "D")
_UNITS = (("hours", "seconds", 3600), ("kilometres", "centimetres", 100_000), ("weeks", "hours", 168))


def _asked(rng: Random, question: str, right: object, wrong: Sequence[object]) -> Draft:
    options = rng.sample(wrong, 3)
    options.insert(place := rng.randrange(4), right)
    listed = "\n".join(f"{letter}) {option}" for letter, option in zip(_LETTERS, options, strict=True))
    prompt = f"{question}\n{listed}\nReply with the letter of the right option and nothing else."
    return Draft(prompt, 64, Choice(_LETTERS[place]))


def weekday(rng: Random) -> Draft:
    today, ahead = rng.randrange(7), rng.randint(9, 60)
    right = WEEKDAYS[(today + ahead) % 7]
    question = f"Today is {WEEKDAYS[today]}. Which day will it be in {ahead} days?"
    return _asked(rng, question, right, [day for day in WEEKDAYS if day != right])


def ranking(rng: Random) -> Draft:
    order, place = rng.sample(NAMES, 5), rng.randrange(5)
    facts = [
        rng.choice((f"{ahead} finished before {behind}.", f"{behind} finished after {ahead}."))
        for ahead, behind in itertools.pairwise(order)
    ]
    rng.shuffle(facts)
    question = f"Five people ran a race. {' '.join(facts)} Who finished in place {place + 1}?"
    return _asked(rng, question, order[place], order[:place] + order[place + 1 :])


def prime(rng: Random) -> Draft:
    # No option is even or ends in 5, which would give it away.
    odd = [number for number in range(51, 360, 2) if number % 5]
    primes = [number for number in odd if all(number % divisor for divisor in range(3, 19))]
    wrong = [number for number in odd if number not in primes]
    return _asked(rng, "Which of these numbers is prime?", rng.choice(primes), wrong)


def fraction(rng: Random) -> Draft:
    by_value = {top / bottom: f"{top}/{bottom}" for bottom in range(12, 2, -1) for top in range(1, bottom)}
    *wrong, right = (by_value[value] for value in sorted(rng.sample(list(by_value), 4)))
    return _asked(rng, "Which of these fractions is the largest?", right, wrong)


def conversion(rng: Random) -> Draft:
    (large, small, factor), count = rng.choice(_UNITS), rng.randint(3, 19)
    right = count * factor
    wrong = (right * 10, right // 2, right + factor, right - factor)
    return _asked(rng, f"How many {small} are there in {count} {large}?", right, wrong)


KINDS = (weekday, ranking, prime, fraction, conversion)
