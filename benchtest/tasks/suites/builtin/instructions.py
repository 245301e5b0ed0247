"""Instruction following: the work is easy, and the form of the reply is what is graded."""

from __future__ import annotations

from random import Random

from benchtest.grading.answers.registry import AllOf
from benchtest.grading.answers.text import Contains, Exact, Regex, Words
from benchtest.tasks.suites.builtin.draft import CITIES, NOUNS, Draft


def capitals(rng: Random) -> Draft:
    words = " ".join(rng.sample(NOUNS, 3))
    prompt = f'Write "{words}" in capital letters. Reply with those words alone, with no quotes or full stop.'
    return Draft(prompt, 64, Exact(words.upper()))


def sorting(rng: Random) -> Draft:
    words, mark = rng.sample(NOUNS, 5), rng.choice("/;|+")
    prompt = (
        f"Put these words in alphabetical order: {', '.join(words)}.\n"
        f'Reply with one line and nothing else: the words in lower case, joined by "{mark}" with no spaces.'
    )
    return Draft(prompt, 64, Exact(mark.join(sorted(words))))


def numbering(rng: Random) -> Draft:
    words = rng.sample(NOUNS, rng.randint(3, 5))
    prompt = (
        f"Here is a list: {', '.join(words)}.\nWrite it in reverse order, one word on each line. Number the "
        'lines from 1 in the form "(1) word". Write nothing else.'
    )
    lines = r"[ \t]*\r?\n".join(rf"\({number}\) {word}" for number, word in enumerate(reversed(words), 1))
    return Draft(prompt, 96, Regex(rf"\A\s*{lines}\s*\Z"))


def length(rng: Random) -> Draft:
    word, count = rng.choice(NOUNS), rng.randint(5, 10)
    prompt = f'Write one sentence of exactly {count} words that has the word "{word}". Write nothing else.'
    has_word = Contains((word,), ignore_case=True, whole_words=True)
    return Draft(prompt, 64, AllOf((Words(count, count), has_word)))


def avoiding(rng: Random) -> Draft:
    city, banned, ending = rng.choice(CITIES), rng.choice(("the", "and", "is")), rng.choice(NOUNS).upper()
    prompt = (
        f'Describe {city} in 10 to 40 words. Name the city. Do not use the word "{banned}", and use no '
        f"commas. The very last word of your reply must be {ending}, in capitals."
    )
    rules = (
        Words(40, 10),
        Contains((city,), ignore_case=True),
        Contains((banned,), need="none", ignore_case=True, whole_words=True),
        Contains((",",), need="none"),
        Regex(rf"\b{ending}\W*\Z"),
    )
    return Draft(prompt, 128, AllOf(rules))


KINDS = (capitals, sorting, numbering, length, avoiding)
