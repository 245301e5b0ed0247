"""What a generator returns, and the words that generators draw on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from benchtest.codec import Json
from benchtest.grading.answers.base import Grader
from benchtest.grading.answers.judge import Rubric
from benchtest.tasks.suites.suite import Haystack


@dataclass(frozen=True)
class Draft:
    prompt: str
    max_tokens: int
    """Several times what a right answer takes, so that only rambling is cut."""
    grader: Grader | None = None
    rubric: Rubric | None = None
    request: Json = field(default_factory=dict)
    haystack: Haystack | None = None


Generator = Callable[[Random], Draft]

NAMES = ("Amara", "Boris", "Chloe", "Diego", "Esme", "Felix", "Gita", "Hana", "Ivan", "Jamal", "Kira", "Lars")
CITIES = ("Lisbon", "Nairobi", "Osaka", "Toronto", "Lima", "Oslo", "Hanoi", "Dublin", "Perth", "Quito")
GOODS = ("lamps", "chairs", "kettles", "helmets", "blankets", "mirrors", "ladders", "clocks", "baskets")
NOUNS = (
    *("anchor", "bridge", "candle", "desert", "engine", "forest", "garden", "harvest", "island", "jacket"),
    *("kitchen", "lantern", "meadow", "needle", "orchard", "pencil", "river", "saddle", "tunnel", "violin"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
