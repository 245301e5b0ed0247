"""Tells a session's conversations apart, and says how each request follows from an earlier one.

A title, a sub-agent or a summary is a conversation of its own. Only the ends of the latest few are held,
so the work on a request does not grow with the number before it.
"""

from __future__ import annotations

import itertools
import re
from collections import deque
from dataclasses import dataclass, replace
from typing import Literal

from benchtest.chat.reply import Reply
from benchtest.chat.thinking import after_reasoning
from benchtest.findings.prompts import (
    OPENING_ROLES,
    QUOTED_CHARS,
    Overlap,
    Prompt,
    PromptReader,
    difference,
    kept_chars,
    overlap,
    size_of,
)
from benchtest.meter.text import common_chars
from benchtest.meter.trace import TracedCall
from benchtest.records.findings import Excerpt
from benchtest.records.run import Call
from benchtest.text import clipped

MAX_CONVERSATIONS = 12
# A sound cache loses a template's last tokens, and estimates of an edit's size are this rough.
MIN_LOST_TOKENS = 128
# A text with this share of another in it is that text, edited.
SAME_TEXT_SHARE = 0.9
# With no summary in it, a history must be cut to this share to count as compacted.
COMPACTED_SHARE = 0.6
MAX_SUMMARIES = 2
_PROBE_CHARS = 60
_SUMMARY_WORDS = re.compile(
    r"\A\W*summary\b|\bcompact(?:ed|ion)\b|\bsummari[sz]ed\b|\bconversation\b.{0,60}\bsummary"
    r"|\bsummary\b.{0,30}\b(?:conversation|so far|earlier|previous)",
    re.IGNORECASE,
)
_PLACES = (
    ("tools", "its list of tools"),
    ("system", "its system prompt"),
    ("user", "an earlier user message"),
    ("assistant", "an earlier reply"),
    ("tool", "an earlier tool result"),
)
_VALUES = (
    (r"\d:\d\d|\d{4}-\d\d-\d\d|\b1\d{9}(?:\d{3})?\b", "a time stamp"),
    (r"\A\D{0,12}[\d.,]+\D{0,3}\Z", "a number"),
    (r"\A\S*\d\S*\Z", "an id"),
)


@dataclass(frozen=True)
class Edit:
    """The first change to what had been sent."""

    what: str
    detail: str
    excerpt: Excerpt
    is_in_opening: bool
    """Templates put the tools and the system prompt in either order, so both may have been read again."""


@dataclass(frozen=True)
class Turn:
    call: Call
    tokens: int
    """Of its prompt."""
    relation: Literal["new", "grew", "branched", "edited", "compacted"] = "new"
    parent: Call | None = None
    known_tokens: int = 0
    """What had been sent before, wherever it stands now."""
    cacheable_tokens: int = 0
    """What of that comes before any edit, and before anything that a template may write anew."""
    stranded_tokens: int = 0
    """What of that comes after an edit."""
    moved_on: bool = False
    """It holds a reply that its parent did not."""
    edit: Edit | None = None
    summary: Call | None = None
    """Of a compaction: the call that wrote the summary."""


@dataclass(frozen=True, eq=False)
class _End:
    """A conversation as it was last sent."""

    call: Call
    prompt: Prompt
    tokens: int
    counts: dict[int, int]
    """The tokens in its first so many parts, where an earlier request ended there."""
    answer: str
    """Its reply, unless that called a tool."""

    def tokens_before(self, position: int) -> int:
        return max((tokens for parts, tokens in self.counts.items() if parts <= position), default=0)


class Conversations:
    def __init__(self) -> None:
        self._reader = PromptReader()
        self._ends: deque[_End] = deque(maxlen=MAX_CONVERSATIONS)

    def add(self, call: Call, traced: TracedCall, reply: Reply) -> Turn:
        """Takes the answered calls in the order in which they ended."""
        prompt = self._reader.read(traced.request)
        tokens = (not call.tokens_estimated and call.prompt_tokens) or prompt.size
        turn, counts = Turn(call, max(1, tokens)), {}
        if closest := self._closest(call, prompt):
            end, shared = closest
            turn = _related(turn, prompt, end, shared)
            goes_on = turn.relation == "grew" or (turn.moved_on and shared.parts == len(end.prompt.parts) - 1)
            turn = turn if goes_on else self._compacted(turn, prompt) or turn
            if turn.relation not in ("new", "compacted"):
                position, _ = _rewritten_from(end.prompt, prompt, shared.parts)
                counts = {parts: count for parts, count in end.counts.items() if parts <= position}
                # One that lost much may be a side request, after which the conversation goes on.
                if shared.size >= SAME_TEXT_SHARE * end.prompt.size and _opens_alike(end.prompt, prompt):
                    self._ends.remove(end)
        answer = "" if reply.tool_calls else after_reasoning(reply.content).strip()
        self._ends.appendleft(
            _End(call, prompt, turn.tokens, counts | {len(prompt.parts): turn.tokens}, answer)
        )
        return turn

    def _closest(self, call: Call, prompt: Prompt) -> tuple[_End, Overlap] | None:
        found = []
        for end in self._ends:
            # One that was still being read left nothing to reuse. One with tools is not continued without.
            is_read = end.call.start_s + (end.call.ttft_s or end.call.duration_s / 2) <= call.start_s
            if is_read and (prompt.tools or not end.prompt.tools):
                found.append((end, shared := overlap(end.prompt, prompt)))
                if shared.parts == len(end.prompt.parts) and end is self._ends[0]:
                    break
        # A side request may quote more of the history than the conversation's own last request had.
        whole = [(end, shared) for end, shared in found if shared.opening_size == end.prompt.size]
        return max(whole or found, key=lambda pair: pair[1].size + pair[1].opening_size, default=None)

    def _compacted(self, turn: Turn, new: Prompt) -> Turn | None:
        """Nothing but its summaries comes between a conversation and its shorter form."""
        summaries = list(itertools.takewhile(lambda end: end.answer, self._ends))[:MAX_SUMMARIES]
        recent = itertools.islice(self._ends, len(summaries) + 1)
        if not (end := next((end for end in recent if _is_shortened(end.prompt, new)), None)):
            return None
        old, earlier = end.prompt, set(end.prompt.parts)
        added = [part for part in new.parts if part not in earlier and part.role not in OPENING_ROLES]
        quotes = (
            (each.call, part)
            for each in summaries
            for part in added
            if len(probe := each.answer[len(each.answer) // 3 :][:_PROBE_CHARS]) == _PROBE_CHARS
            and probe in part.text
        )
        summary, part = next(quotes, (None, None))
        part = part or next((p for p in added if _SUMMARY_WORDS.search(p.text[: QUOTED_CHARS * 2])), None)
        keeps_its_end = old.parts[old.last("assistant")] in new.parts
        if not (part or (keeps_its_end and _history_size(new) <= COMPACTED_SHARE * _history_size(old))):
            return None
        edit = Edit("compacted", "", Excerpt(added=clipped(part.text, QUOTED_CHARS) if part else ""), False)
        return Turn(turn.call, turn.tokens, "compacted", end.call, edit=edit, summary=summary)


def _related(turn: Turn, new: Prompt, end: _End, shared: Overlap) -> Turn:
    old, earlier = end.prompt, set(end.prompt.parts[shared.parts :])
    moved_on = any(part.role == "assistant" and part not in earlier for part in new.parts[shared.parts :])
    related = replace(turn, parent=end.call, moved_on=moved_on)
    if shared.opening_size == old.size:
        return _reusing(replace(related, relation="grew"), new, end, shared)
    is_same_talk = moved_on or 0 <= old.last("assistant") < shared.parts
    if shared.size < min(old.size, new.size) / 2 or not (is_same_talk or _is_restamped(old, new)):
        return turn
    is_trailer = old.parts[shared.parts :] == new.parts[-1:]  # a reminder that is always sent last
    if is_trailer or shared.later_size < MIN_LOST_TOKENS:
        return _reusing(replace(related, relation="branched"), new, end, shared)
    return _reusing(replace(related, relation="edited", edit=_edit(old, new, shared)), new, end, shared)


def _history_size(prompt: Prompt) -> int:
    return size_of(part for part in prompt.parts if part.role not in OPENING_ROLES)


def _is_shortened(old: Prompt, new: Prompt) -> bool:
    is_shorter = new.size < old.size and len(new.parts) < len(old.parts)
    return is_shorter and old.last("assistant") >= 0 and _opens_alike(old, new)


def _opens_alike(old: Prompt, new: Prompt) -> bool:
    pairs = ((old.tools, new.tools), (old.system, new.system))
    return all(a == b or kept_chars(a, b) >= SAME_TEXT_SHARE * max(len(a), len(b)) for a, b in pairs)


def _is_restamped(old: Prompt, new: Prompt) -> bool:
    """An agent that keeps no history can still spoil its first message. A sub-agent only adds to it."""
    was, now = (prompt.parts[bool(prompt.tools)].text for prompt in (old, new))
    least_chars = SAME_TEXT_SHARE * max(len(was), len(now))
    is_edited_early = common_chars(was, now) < SAME_TEXT_SHARE * len(was)
    return old.tools == new.tools and is_edited_early and kept_chars(was, now) >= least_chars


def _reusing(turn: Turn, new: Prompt, end: _End, shared: Overlap) -> Turn:
    """Counts are exact only for whole prompts, so the smaller of the differences is the one estimated."""
    old = end.prompt
    scale = end.tokens / max(1, old.size + sum(old.reasoning))
    removed, added = old.size - shared.size, new.size - shared.size
    known = end.tokens - removed * scale if removed <= added else turn.tokens - added * scale
    position, has_reasoning = _rewritten_from(old, new, shared.parts)
    before = max(end.tokens_before(position), size_of(old.parts[:position]) * scale)
    cacheable = known
    if turn.relation != "grew" or position < shared.parts:
        # Text may take half as many tokens as the prompt's average, or twice as many.
        spoilt = end.tokens - min(before, end.tokens)
        cacheable = max(end.tokens_before(position), end.tokens - 2 * spoilt, before / 2)
    if has_reasoning and position < shared.parts and turn.relation != "edited":
        known = end.counts.get(position, before)
    known = max(0, min(known, turn.tokens))
    return replace(
        turn,
        known_tokens=round(known),
        cacheable_tokens=round(min(cacheable, known)),
        stranded_tokens=round(known * shared.later_size / max(1, shared.size)),
    )


def _rewritten_from(old: Prompt, new: Prompt, same: int) -> tuple[int, bool]:
    """The first part that a sound template may write differently now, and whether reasoning went with it.

    Many keep the reasoning, or an empty thought, only of the replies since the user's last message.
    """
    position = same
    if new.last("user") >= same:
        position = min(same, old.last("user") + 1)
    if old.reasoning[:position] != new.reasoning[:position]:
        position = next(at for at in range(position) if old.reasoning[at] != new.reasoning[at])
    return position, any(old.reasoning[position:])


def _edit(old: Prompt, new: Prompt, shared: Overlap) -> Edit:
    was, now = old.parts[shared.parts], new.parts[shared.parts]
    number = shared.parts + (not old.tools)
    is_in_opening = was.role == "tools" or (was.role == "system" and number == 1)
    if was.role != "tools" and _comes_later(new, old, shared.parts):
        excerpt = Excerpt(removed=clipped(was.text, QUOTED_CHARS), is_edit=True)
        return Edit("dropped earlier messages", f" from number {number} on", excerpt, is_in_opening)
    if was.role != now.role or _comes_later(old, new, shared.parts):
        excerpt = Excerpt(added=clipped(now.text, QUOTED_CHARS), is_edit=True)
        return Edit("put new text before what it had sent", "", excerpt, is_in_opening or now.role == "tools")
    excerpt = difference(was.text, now.text)
    if was.role == "tools" and sorted(was.text.split("\n")) == sorted(now.text.split("\n")):
        return Edit("changed the order of its tools", "", excerpt, True)
    first_lines = [text.partition("\n")[0] for text in (excerpt.removed, excerpt.added)]
    value = next(
        (f" ({name})" for pattern, name in _VALUES if all(re.search(pattern, t) for t in first_lines)), ""
    )
    place = "" if is_in_opening else f" of message {number}"
    detail = f" at character {common_chars(was.text, now.text) + 1:,}{place}{value}"
    return Edit(f"changed {dict(_PLACES)[was.role]}", detail, excerpt, is_in_opening)


def _comes_later(one: Prompt, other: Prompt, position: int) -> bool:
    """Whether `other` has further on what `one` has there. One message alone may be a result that recurs."""
    pair = one.parts[position : position + 2]
    return any(other.parts[at : at + 2] == pair for at in range(position + 1, len(other.parts)))
