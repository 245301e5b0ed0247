"""Telling a model's reasoning from its answer when the server has not."""

from __future__ import annotations

import re

from benchtest.chat.reply import Reply

_OPENING = re.compile(r"\s*<(think|thinking)>")
_CLOSING = re.compile(r"</think>(?=[ \t]*(\r?\n|\Z)|```|<!?[a-zA-Z])")


def split(reply: Reply) -> tuple[str, str]:
    """The (reasoning, answer) of a reply.

    A think block counts only where it opens the text, so code that mentions the tag is left alone. Some
    templates put the opening tag in the prompt: then a closing tag counts if no opening one comes before
    it and it is not inside a code fence or a page.
    """
    text = reply.content
    if reply.reasoning:
        # oMLX sends reasoning that the token cap cut short a second time, as content.
        return reply.reasoning, "" if text.strip() == reply.reasoning.strip() else text
    if opening := _OPENING.match(text):
        reasoning, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
        return reasoning.strip(), answer.lstrip()
    if closing := _CLOSING.search(text):
        before = text[: closing.start()]
        in_page = before.lstrip().startswith("<") and "</html>" not in before
        if "<think>" not in before and before.count("```") % 2 == 0 and not in_page:
            return before.strip(), text[closing.end() :].lstrip()
    return "", text
