"""Code explanation and creative writing. No program can grade them, so they need a judge."""

from __future__ import annotations

from random import Random

from benchtest.grading.answers.judge import Rubric
from benchtest.tasks.suites.builtin.draft import CITIES, GOODS, NAMES, NOUNS, Draft


def _explain(code: str, reference: str) -> Draft:
    prompt = (
        f"```python\n{code}\n```\nExplain in under 120 words what this function is for, and name one input "
        "on which it fails or surprises."
    )
    rubric = (
        "It states the function's purpose correctly, instead of reading it out line by line. It names a real "
        "failing or surprising input, claims nothing false, and is under 120 words."
    )
    return Draft(prompt, 384, rubric=Rubric(rubric, reference))


def window(rng: Random) -> Draft:
    size = rng.randint(3, 9)
    return _explain(
        f"def f(a):\n    return max(sum(a[i:i + {size}]) for i in range(len(a) - {size - 1})) / {size}",
        f"The highest mean of {size} neighbouring items. A list shorter than {size} raises ValueError.",
    )


def digits(rng: Random) -> Draft:
    base = rng.randint(3, 9)
    return _explain(
        f'def f(n):\n    s = ""\n    while n:\n        n, r = divmod(n, {base})\n'
        "        s = str(r) + s\n    return s",
        f"Writes a number in base {base}. 0 gives an empty string, and a negative number never finishes.",
    )


def frequent(rng: Random) -> Draft:
    count = rng.randint(2, 6)
    return _explain(
        "def f(t, seen={}):\n    for w in t.lower().split():\n        seen[w] = seen.get(w, 0) + 1\n"
        f"    return sorted(seen, key=seen.get, reverse=True)[:{count}]",
        f"The {count} most frequent words, ignoring case. The default dictionary is shared, so counts carry "
        "over from one call to the next; punctuation also stays attached to words.",
    )


def _write(prompt: str, qualities: str) -> Draft:
    rubric = f"It does all that the question asks. {qualities} Clichés count against it."
    return Draft(prompt, 512, rubric=Rubric(rubric))


def story(rng: Random) -> Draft:
    name, city, (first, second) = rng.choice(NAMES), rng.choice(CITIES), rng.sample(NOUNS, 2)
    return _write(
        f'Write a story of 100 to 180 words about {name} in {city}. The words "{first}" and "{second}" must '
        "matter to the plot, and the last sentence must change how the first one reads.",
        "It has concrete detail, a plot that holds together, and an ending that is earned.",
    )


def poem(rng: Random) -> Draft:
    return _write(
        f'Write a poem of {rng.choice((6, 8, 10))} lines called "The {rng.choice(NOUNS).title()}", in '
        "rhyming couplets. It must be about missing someone, without saying so.",
        "The rhymes are natural, the rhythm is steady, and the images are fresh.",
    )


def letter(rng: Random) -> Draft:
    return _write(
        f"Write an email of under 120 words to {rng.choice(NAMES)}, a long-standing customer, whose "
        f"{rng.randint(12, 90)} {rng.choice(GOODS)} will be {rng.randint(2, 6)} weeks late through our own "
        "mistake. Own the mistake and offer one concrete remedy.",
        "It is warm, direct and specific, and could be sent as it is.",
    )


EXPLAINING = (window, digits, frequent)
WRITING = (story, poem, letter)
