"""Python functions, run against tests. Each has a twist from the seed, so a memorised solution fails."""

from __future__ import annotations

import itertools
import string
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from benchtest.grading.answers.code import Code
from benchtest.tasks.suites.builtin.draft import NOUNS, Draft

# By way of JSON, so that a tuple may stand for a list, and an object that equals everything may not.
_TESTS = """\
import json as _json
for _given, _wanted in {cases!r}:
    _call = "{name}(%r)" % (_given,)
    _found = {name}(_given)
    assert _json.loads(_json.dumps(_found)) == _wanted, "%s gave %r, not %r" % (_call, _found, _wanted)
"""


def _asked(signature: str, job: str, solve: Callable[[Any], object], inputs: Sequence[object]) -> Draft:
    prompt = f"Write a Python function `{signature}`. {job}\nReply with one code block and no explanation."
    cases = [(given, solve(given)) for given in inputs]
    return Draft(prompt, 384, Code(_TESTS.format(name=signature.partition("(")[0], cases=cases)))


def _lists(rng: Random, low: int, high: int) -> list[list[int]]:
    return [[rng.randint(low, high) for _ in range(size)] for size in (0, 1, 2, 5, 8, 13, 20)]


def scaling(rng: Random) -> Draft:
    factor, offset = rng.randint(2, 9), rng.randint(1, 30)
    return _asked(
        "scale(numbers)",
        f"It returns a new list in which each number is multiplied by {factor} and then has {offset} added.",
        lambda numbers: [number * factor + offset for number in numbers],
        _lists(rng, -20, 50),
    )


def summing(rng: Random) -> Draft:
    divisor = rng.randint(3, 7)
    limit = divisor * rng.randint(2, 6)
    return _asked(
        "total(numbers)",
        f"It returns the sum of the list's numbers that are multiples of {divisor} and greater than {limit}.",
        lambda numbers: sum(number for number in numbers if number % divisor == 0 and number > limit),
        [*_lists(rng, -20, 90), [limit, limit + 1, limit + divisor]],
    )


def ranked(rng: Random) -> Draft:
    rank = rng.randint(2, 7)
    return _asked(
        "ranked(numbers)",
        f"Sort the list's distinct values from largest to smallest, and return value number {rank}, counting "
        "from 1. If there are too few, return None.",
        lambda numbers: next(iter(sorted(set(numbers), reverse=True)[rank - 1 :]), None),
        [*_lists(rng, -5, 9), [9, 9, 8, 8, 7, 6, 5, 4, 3, 2], list(range(rank)), [3] * rank],
    )


def shifting(rng: Random) -> Draft:
    step, letters = rng.randint(2, 11), string.ascii_lowercase
    table = str.maketrans(letters, letters[step:] + letters[:step])
    return _asked(
        "shift(text)",
        f"It returns the text with each letter from a to z moved {step} places forward in the alphabet, "
        "going round from z to a. Capital letters and all other characters stay as they are.",
        lambda text: text.translate(table),
        ["", "xyz", "Zebra 42, Yak!", *(" ".join(rng.sample(NOUNS, 3)).title() for _ in range(3))],
    )


def runs(rng: Random) -> Draft:
    least = rng.randint(2, 7)

    def squeeze(text: str) -> str:
        found = ((char, len(list(run))) for char, run in itertools.groupby(text))
        return "".join(f"{count}{char}" if count >= least else char * count for char, count in found)

    texts = ["".join(rng.choice("abc") * rng.randint(1, 8) for _ in range(5)) for _ in range(4)]
    return _asked(
        "squeeze(text)",
        f"It returns the text with each run of {least} or more equal characters replaced by the run's length "
        "followed by the character. Shorter runs stay as they are.",
        squeeze,
        ["", "a" * least + "b" * (least - 1), "x" + "y" * 12, *texts],
    )


def merging(rng: Random) -> Draft:
    gap = rng.randint(2, 6)

    def merge(spans: list[list[int]]) -> list[list[int]]:
        merged: list[list[int]] = []
        for start, end in sorted(spans):
            if merged and start - merged[-1][1] <= gap:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        return merged

    mixed = [[[start, start + rng.randint(0, 9)] for start in starts] for starts in _lists(rng, 0, 120)]
    return _asked(
        "merge(spans)",
        "It takes a list of [start, end] pairs in any order. Join spans that overlap, and also those where "
        f"the later one's start minus the earlier one's end is {gap} or less. Return the joined spans as a "
        "sorted list of [start, end] pairs.",
        merge,
        [*mixed, [[0, 1], [1 + gap, 20]], [[2 + gap, 20], [0, 1]], [[0, 50], [5, 6], [40, 45]]],
    )


KINDS = (scaling, summing, ranked, shifting, runs, merging)
