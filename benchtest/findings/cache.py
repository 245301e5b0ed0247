"""Holds what each turn could have reused against what it did, and says whose doing the difference is."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchtest import units
from benchtest.findings.faults import Fault
from benchtest.findings.lineage import MIN_LOST_TOKENS, Turn
from benchtest.findings.reading import Reading, readings
from benchtest.records.run import Call

# Ollama unloads a model after five minutes, and hosted caches last as long.
LONG_IDLE_S = 300


def cache_faults(turns: Sequence[Turn], has_cache: bool | None) -> Iterator[Fault]:
    """`has_cache` is what the recipe says of the server."""
    session = _Session(turns, has_cache)
    # Where a conversation goes on afterwards, what looked like its edit or compaction was a side request.
    resumed = {turn.parent.index: turn.call.index for turn in turns if turn.parent and turn.moved_on}
    own = [t for t in turns if t.parent and not (t.edit and resumed.get(t.parent.index, -1) > t.call.index)]
    compactions = [turn for turn in own if turn.relation == "compacted"]
    summaries = {turn.summary.index for turn in compactions if turn.summary}
    for turn in compactions:
        yield from session.compaction(turn)
    for turn in own:
        if turn.known_tokens and turn.call.index not in summaries:
            yield from session.losses(turn)


class _Session:
    def __init__(self, turns: Sequence[Turn], has_cache: bool | None) -> None:
        self._has_cache, self._readings = has_cache, readings(turns, has_cache)
        self._calls = sorted((turn.call for turn in turns), key=lambda call: call.start_s)
        self._starts_s = [call.start_s for call in self._calls]
        # Turns that only grew, with nothing between, show whether the cache works at all.
        plain = [
            self._is_missed(turn, reading)
            for turn in turns
            if not turn.edit
            and (reading := self._readings.get(turn.call.index))
            and turn.cacheable_tokens > MIN_LOST_TOKENS + reading.slack_tokens
            and not self._between(turn)
        ]
        self._ever_hits, self._never_hits = not all(plain), len(plain) > 1 and all(plain)

    def losses(self, turn: Turn) -> Iterator[Fault]:
        if not (reading := self._readings.get(turn.call.index)):
            return
        lost = reading.tokens - (turn.tokens - turn.known_tokens)
        is_missed, edit = self._is_missed(turn, reading), turn.edit
        if edit and (self._has_cache is False or self._never_hits):
            is_missed = True  # the edit cost nothing more
        elif edit:
            # The server answers for what it read again before the edit.
            is_missed &= not edit.is_in_opening
            if min(lost, turn.stranded_tokens) > MIN_LOST_TOKENS + reading.slack_tokens:
                own = min(lost, turn.stranded_tokens) if is_missed else lost
                fault = Fault("prefix-changed", "agent", f"the agent {edit.what}", edit.detail, edit.excerpt)
                yield _costed(fault, turn, reading, own)
                lost -= own
        if is_missed and lost > MIN_LOST_TOKENS:
            yield _costed(self._miss(turn, reading), turn, reading, lost)

    def compaction(self, turn: Turn) -> Iterator[Fault]:
        """It costs the call that wrote the summary, and the reading of the new prompt."""
        assert turn.parent and turn.edit
        reading, summary = self._readings.get(turn.call.index), turn.summary
        calls = dict.fromkeys(call.index for call in (turn.parent, summary, turn.call) if call)
        fault = Fault("compaction", "agent", "the agent compacted its conversation", shown_by=tuple(calls))
        fault = replace(fault, excerpt=turn.edit.excerpt if turn.edit.excerpt.added else None)
        if summary:
            yield replace(fault, call=summary.index, cost_s=summary.duration_s)
        yield replace(fault, call=turn.call.index, cost_s=reading.wait_s if reading else None)

    def _is_missed(self, turn: Turn, reading: Reading) -> bool:
        unused = turn.cacheable_tokens - (turn.tokens - reading.tokens)
        return unused > MIN_LOST_TOKENS + reading.slack_tokens

    def _between(self, turn: Turn) -> Call | None:
        """The last call that started after the turn's parent, and before it."""
        at = bisect.bisect_left(self._starts_s, turn.call.start_s) - 1
        return (
            self._calls[at] if turn.parent and at >= 0 and self._starts_s[at] > turn.parent.start_s else None
        )

    def _miss(self, turn: Turn, reading: Reading) -> Fault:
        assert turn.parent
        if self._has_cache is False:
            return Fault(
                "cache-missed", "server", "the server read the whole prompt again, as its prompt cache is off"
            )
        if not self._never_hits and (side := self._between(turn)):
            shown_by = (turn.parent.index, side.index, turn.call.index)
            if self._ever_hits:
                what = "the agent sent a side request, and the server dropped the conversation's cache for it"
                return Fault("cache-evicted", "agent", what, shown_by=shown_by)
            what = "the server read the prompt again, because of a side request or a cache that never works"
            return Fault("cache-evicted", "unknown", what, shown_by=shown_by)
        how = {"grew": "only grew", "branched": "changed only at its end"}.get(turn.relation, "was edited")
        amount = "all" if turn.tokens - reading.tokens <= turn.known_tokens / 10 else "a part"
        what = f"the prompt {how}, and the server read {amount} of it again"
        idle_s = turn.call.start_s - turn.parent.start_s - turn.parent.duration_s
        if idle_s >= LONG_IDLE_S and not self._never_hits:
            return Fault("cache-missed", "server", f"{what} after a pause", f" of {units.duration(idle_s)}")
        return Fault("cache-missed", "server", what)


def _costed(fault: Fault, turn: Turn, reading: Reading, tokens: int) -> Fault:
    assert turn.parent
    return replace(
        fault,
        call=turn.call.index,
        cost_s=reading.time_for_s(tokens),
        shown_by=fault.shown_by or (turn.parent.index, turn.call.index),
        reread_tokens=tokens,
        inferred=reading.inferred,
    )
