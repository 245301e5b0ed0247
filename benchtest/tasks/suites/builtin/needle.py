"""Finding one fact in long text, where three facts of the same form are hidden too."""

from __future__ import annotations

from random import Random

from benchtest.grading.answers.registry import AllOf
from benchtest.grading.answers.text import Contains
from benchtest.tasks.prose import CHARS_PER_TOKEN
from benchtest.tasks.suites.builtin.draft import CITIES, Draft
from benchtest.tasks.suites.suite import Haystack

SIZES_K = (1, 2, 4, 8, 16, 32, 64, 128)
PLACES = (("start", 0.1), ("middle", 0.5), ("end", 0.9))
# The prose fills this much of its context, less the tokens below. The rest is for the notes, the question,
# the chat template and the answer, and for tokenizers that get fewer characters into a token.
FILL = 0.9
RESERVED_TOKENS = 200


def needle(size_k: int, place: float, rng: Random) -> Draft:
    cities, codes = rng.sample(CITIES, 4), [str(code) for code in rng.sample(range(100_000, 1_000_000), 4)]
    places = (place, *(round(rng.random(), 2) for _ in range(3)))
    notes = (f"The code for the {city} safe is {code}." for city, code in zip(cities, codes, strict=True))
    chars = round((size_k * 1024 * FILL - RESERVED_TOKENS) * CHARS_PER_TOKEN)
    haystack = Haystack(
        f"{rng.getrandbits(64):x}", chars, tuple(zip(places, notes, strict=True)), size_k * 1024
    )
    prompt = f"In the text above, what is the code for the {cities[0]} safe? Reply with that code alone."
    rules = (Contains((codes[0],), whole_words=True), Contains(tuple(codes[1:]), need="none"))
    return Draft(prompt, 48, AllOf(rules), haystack=haystack)
