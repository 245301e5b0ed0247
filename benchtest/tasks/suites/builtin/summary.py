"""Summaries, graded on facts: the ones that matter are in, the outdated ones are out, and it is short."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from benchtest.grading.answers.registry import AllOf
from benchtest.grading.answers.text import Contains, Words
from benchtest.tasks.suites.builtin.draft import CITIES, GOODS, NAMES, WEEKDAYS, Draft

MAX_WORDS = 30
MIN_WORDS = 6  # a bare list of the facts is no sentence


def _asked(text: str, wanted: str, facts: Sequence[object], outdated: Sequence[object]) -> Draft:
    prompt = (
        f"{text}\n\nSummarise this in one sentence of {MIN_WORDS} to {MAX_WORDS} words. Say {wanted}. Write "
        "numbers in digits. Do not mention anything that was later changed or corrected."
    )
    rules = (
        Contains(tuple(map(str, facts)), ignore_case=True, whole_words=True),
        Contains(tuple(map(str, outdated)), need="none", ignore_case=True, whole_words=True),
        Words(MAX_WORDS, MIN_WORDS),
    )
    return Draft(prompt, 128, AllOf(rules))


def shipment(rng: Random) -> Draft:
    (clerk, driver), (planned, city), goods = rng.sample(NAMES, 2), rng.sample(CITIES, 2), rng.choice(GOODS)
    first_count, count = rng.sample(range(120, 980), 2)
    text = (
        f"The warehouse opened late because of fog. {clerk} wrote down {first_count} {goods} for the morning "
        f"lorry, which was to go to {planned}. The forklift needed a new battery, and the canteen ran out of "
        f"bread. Then the customer rang and had the load sent to {city} instead. {driver}, the driver, "
        f"counted again before leaving and found that the true number was {count}. The lorry arrived late."
    )
    return _asked(text, "how many of what went to which city", (count, goods, city), (first_count, planned))


def meeting(rng: Random) -> Draft:
    (chair, first_lead, lead), (first_day, day) = rng.sample(NAMES, 3), rng.sample(WEEKDAYS, 2)
    first_budget, budget = (amount * 10 for amount in rng.sample(range(21, 99), 2))
    text = (
        f"{chair} opened the meeting about the new website. The launch was set for {first_day}, with "
        f"{first_lead} in charge and a budget of ${first_budget}. A long talk about the logo led nowhere. "
        f"{first_lead} then remembered a holiday, so {lead} takes over. Because of the printer's prices, the "
        f"budget was changed to ${budget}. Just before the end, everyone agreed to move the launch to {day}."
    )
    wanted = "who is in charge of the launch, on which day it is, and its budget"
    return _asked(text, wanted, (lead, day, budget), (first_lead, first_day, first_budget))


KINDS = (shipment, meeting)
