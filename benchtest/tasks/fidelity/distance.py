"""How far one answer is from the reference's. They are compared only while they follow the same text."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping

from benchtest.records.details import PromptDistance
from benchtest.tasks.fidelity.answers import CONTROL, Answer

# A Chinese, Japanese or Korean character counts as a word, and so does a run of signs.
_WORD = re.compile(r"[\u2e80-\U0010ffff]|[^\W\u2e80-\U0010ffff]+|[^\w\s]+")
# Probabilities in 16 bits, and the rest of a list that adds up to nearly 1, are not known more finely.
_LEAST_PROBABILITY = 1e-4
# Two tokenizers differ by less in the text that they fit under one cap.
_MOST_LENGTH_RATIO = 3


def distance(prompt_id: str, reference: Answer, own: Answer, has_tools: bool = False) -> PromptDistance:
    shared = os.path.commonprefix([reference.text, own.text])  # noqa: RUF071 (these are no paths)
    shorter, longer = sorted((reference, own), key=lambda answer: len(answer.text))
    # The cap may fall inside a character, or inside a call, which then shows as nothing. Otherwise it does
    # not explain a far shorter answer: that one spent its tokens on blanks, as a broken server does.
    is_capped = shorter.is_cut and (has_tools or len(longer.text) <= _MOST_LENGTH_RATIO * len(shorter.text))
    has_parted = reference.text != own.text and not (
        is_capped and shared.startswith(shorter.text.rstrip("\ufffd"))
    )
    same_words = sum(word.end() <= len(shared) for word in _WORD.finditer(reference.text))
    divergences = []
    for theirs, ours in zip(reference.steps, own.steps, strict=False):
        if theirs.top and ours.top:
            divergences.append(divergence(theirs.top, ours.top))
        if theirs.token != ours.token:
            break
    return PromptDistance(
        prompt_id,
        words=same_words + has_parted,
        has_parted=has_parted,
        tokens=len(divergences),
        divergence_nats=round(sum(divergences), 6),
        margin_nats=_margin(reference, own.text, len(shared)) if has_parted else None,
        prompt_tokens=own.prompt_tokens,
    )


def divergence(reference: Mapping[str, float], own: Mapping[str, float]) -> float:
    """Kullback–Leibler, in nats, with what is not listed as one more token. The whole one is no smaller."""
    pairs = [(p, own[token]) for token, p in reference.items() if token in own]
    # A token that is missing from a list is no likelier than the list's last, or than all that it leaves out.
    spare = 1 - sum(own.values())
    for p in sorted((p for token, p in reference.items() if token not in own), reverse=True):
        if p > (most := max(0, min(spare, *own.values()))):
            pairs.append((p, most))
            spare -= most
    pairs.append((1 - sum(p for p, _ in pairs), 1 - sum(q for _, q in pairs)))
    floored = [(max(p, _LEAST_PROBABILITY), max(q, _LEAST_PROBABILITY)) for p, q in pairs]
    # In this form no term is negative, so lists that do not quite add up to 1 cannot hide a difference.
    return max(0.0, sum(p * math.log(p / q) - p + q for p, q in floored))


def _margin(reference: Answer, text: str, parted_at: int) -> float | None:
    """How much the reference preferred its own token. It needs nothing of the other server but its text."""
    written = ""
    for step in reference.steps:
        if len((written + step.token).lstrip()) <= parted_at and step.token != CONTROL:
            written += step.token
            continue
        opening = written.lstrip()
        if not (text.startswith(opening) and step.top.get(step.token)):
            return None
        rest = text[len(opening) :]
        fitting = [
            p
            for token, p in step.top.items()
            if token != step.token
            and (
                rest.startswith(token if opening else token.lstrip()) and token if rest else token == CONTROL
            )
        ]
        rival = max(fitting, default=min(step.top.values()))
        return round(max(0.0, math.log(step.top[step.token] / max(rival, _LEAST_PROBABILITY))), 4)
    return None
