"""Reads which functions a review accuses."""

from __future__ import annotations

import re
from collections.abc import Collection

# Bullets, numbers, headings, bold type and table bars may come first. "Bugs" and "bug-free" are prose.
_MARKER = re.compile(r"[\W\d_]*bug(?![a-z]|[- ]free)", re.IGNORECASE)
_LABEL = re.compile(r"[\W\d_]*((function|method|location|in)\b[\W_]*)?(\w+\.)?", re.IGNORECASE)
_JOINER = re.compile(r"(\(\))?[`*_ ]*(,|/|&|,? ?and\b)[`*_ ]*(\w+\.)?")


def accused(review: str, functions: Collection[str]) -> list[str]:
    """The first function named on each BUG line, with any listed straight after it, each once.

    Names later in the line are explanation. If the line is only a title, the next may start with the name.
    """
    name = re.compile(rf"(?<![a-z0-9])({'|'.join(sorted(functions))})(?![a-z0-9])", re.IGNORECASE)
    lines = [line for line in review.replace("\\_", "_").splitlines() if line.strip()]
    found = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if not _MARKER.match(line):
            continue
        label = _LABEL.match(following)
        match = name.search(line) or (label and name.match(following, label.end()))
        while match:
            found.append(match[1].lower())
            joiner = _JOINER.match(match.string, match.end())
            match = joiner and name.match(match.string, joiner.end())
    return list(dict.fromkeys(found))
