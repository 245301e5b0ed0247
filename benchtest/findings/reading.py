"""How much of each prompt the server read, and in how long: by its counts, or else by its waits."""

from __future__ import annotations

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.findings.lineage import Turn
from benchtest.meter.review import MIN_TELLING_WAIT_S
from benchtest.records.run import Call

# Caches that work in blocks leave up to one unused. The largest known are those of hybrid models.
COMMON_BLOCK_TOKENS = 256
MAX_BLOCK_TOKENS = 2048
# A wait of this share of a cold read's is a cold read. On a busy machine, reads differ by a third.
WHOLE_READ_SHARE = 0.6
# What the new tokens of a turn may take beside a cold read's pace, and the depth that adds as much again.
HIT_ALLOWANCE = 1.5
DOUBLING_DEPTH_TOKENS = 16_000
# The hits just shallower than a turn, which give the pace at its depth.
NEARBY_HITS = 3
# No server's fixed cost for a request is this long.
LONGEST_FIXED_WAIT_S = 2.0
# Prompts must differ by this much to show whether the waits grow with them.
TELLING_GROWTH = 1.15


@dataclass(frozen=True)
class Reading:
    tokens: int
    wait_s: float | None
    inferred: bool = False
    slack_tokens: int = 0
    """What a sound cache may leave unused."""

    def time_for_s(self, tokens: float) -> float | None:
        return None if self.wait_s is None else self.wait_s * min(1, tokens / max(1, self.tokens))


def readings(turns: Sequence[Turn], has_cache: bool | None) -> dict[int, Reading]:
    """By call. A call whose wait leaves it open is taken to have used the cache."""
    hits = {turn.call.cached_tokens for turn in turns if turn.call.cached_tokens}
    waits_s = reading_times_s(turns)
    inferred = _by_timing(turns, waits_s, has_cache)
    if not hits:  # a server that always says 0 may have no cache, or no count
        return inferred
    read = {t.call: t.tokens - t.call.cached_tokens for t in turns if t.call.cached_tokens is not None}
    timed = [call for call in read if call.index in waits_s]
    pace_s = sum(waits_s[call.index] for call in timed) / max(1, sum(read[call] for call in timed))
    block = math.gcd(*hits) if len(hits) > 1 else math.gcd(*hits, MAX_BLOCK_TOKENS)

    def reading(call: Call, tokens: int) -> Reading:
        wait_s = waits_s.get(call.index) or min(call.duration_s, pace_s * tokens) or None
        return Reading(tokens, wait_s, slack_tokens=min(block, MAX_BLOCK_TOKENS))

    # Some leave the count out when it is 0, or on one route.
    return inferred | {call.index: reading(call, max(0, tokens)) for call, tokens in read.items()}


def reading_times_s(turns: Sequence[Turn]) -> dict[int, float]:
    """By call. A whole reply is charged for its tokens first. The wait of one that queued says nothing."""
    step_s = _step_s([turn for turn in turns if "overlapped" not in turn.call.flags])
    found = ((turn.call, _wait_s(turn.call, step_s)) for turn in turns)
    return {call.index: min(wait_s, call.duration_s) for call, wait_s in found if wait_s and call.duration_s}


def _wait_s(call: Call, step_s: float | None) -> float | None:
    if call.server and call.server.prefill_s:
        return call.server.prefill_s
    if "overlapped" in call.flags:
        return None
    if call.ttft_s or step_s is None:
        return call.ttft_s
    latest_s = call.first_answer_s or call.duration_s
    return min(latest_s, max(1e-6, call.duration_s - call.output_tokens * step_s))


def _step_s(turns: Sequence[Turn]) -> float | None:
    """The time to write a token: as measured, or else what best explains the calls' lengths."""
    calls = [turn.call for turn in turns if turn.call.output_tokens]
    if tokens := sum(call.decode_tokens or 0 for call in calls if call.decode_s):
        return sum(call.decode_s or 0 for call in calls if call.decode_tokens) / tokens
    most_s = min((call.duration_s / call.output_tokens for call in calls), default=None)
    # duration = pace * read + step * written, which is a line once it is divided by what was read.
    points = [
        (call.output_tokens / read, call.duration_s / read)
        for call in calls
        if call.cached_tokens is not None and (read := (call.prompt_tokens or 0) - call.cached_tokens) > 0
    ]
    if most_s is None or len({x for x, _ in points}) < 2:
        return most_s
    return min(most_s, max(0, statistics.linear_regression(*zip(*points, strict=True)).slope))


def _by_timing(
    turns: Sequence[Turn], waits_s: dict[int, float], has_cache: bool | None
) -> dict[int, Reading]:
    timed = [(turn, waits_s[turn.call.index]) for turn in turns if turn.call.index in waits_s]
    if not timed:
        return {}
    # A short new prompt is mostly fixed cost, and a quick one opened with something cached.
    opening = [pair for pair in timed if pair[0].relation == "new"] or timed[:1]
    most_tokens = max(turn.tokens for turn, _ in opening)
    long = (pair for pair in opening if pair[0].tokens >= most_tokens / 3)
    first, first_s = max(long, key=lambda pair: pair[1] / pair[0].tokens)
    cold_s = first_s / first.tokens
    later = [(turn, wait_s) for turn, wait_s in timed if turn.known_tokens]
    quick = [(t, wait_s) for t, wait_s in later if wait_s < WHOLE_READ_SHARE * cold_s * t.tokens]
    hits = sorted(((t, wait_s) for t, wait_s in quick if not t.edit), key=lambda pair: pair[0].tokens)
    # The first prompt may itself have been cached in part, and then the hits give the truer pace.
    usual_s = _pace_s(hits)
    slow_s = [wait_s / turn.tokens for turn, wait_s in later]
    is_said_cold = has_cache is False or first.call.cached_tokens == 0
    is_always_cold = (
        not hits
        and (is_said_cold or _waits_are_reading([(first, first_s), *later]))
        and statistics.median(slow_s or [0]) <= 3 * cold_s
    )

    def reading(turn: Turn, wait_s: float) -> Reading:
        if has_cache is False and turn.call.cached_tokens == 0:
            return Reading(turn.tokens, wait_s)
        new, at_cold_pace = turn.tokens - turn.known_tokens, wait_s / cold_s
        allowance = HIT_ALLOWANCE + turn.known_tokens / DOUBLING_DEPTH_TOKENS
        # On a processor, reading at 6,000 tokens deep can be six times slower than at the start.
        at = bisect.bisect(hits, turn.tokens, key=lambda pair: pair[0].tokens)
        nearby = hits[max(0, at - NEARBY_HITS) : at]
        # At worst the pace grows in step with the depth, which early in a session doubles in a few turns.
        deeper = turn.tokens / statistics.fmean(t.tokens for t, _ in nearby) if nearby else 1
        warm_s = max(usual_s, _pace_s(nearby) * deeper)
        could_be_hit = wait_s <= max(allowance * cold_s, HIT_ALLOWANCE * warm_s) * (
            turn.tokens - turn.cacheable_tokens
        )
        is_whole = at_cold_pace >= WHOLE_READ_SHARE * turn.tokens
        read = new
        if wait_s >= MIN_TELLING_WAIT_S and turn.edit and at_cold_pace >= (new + turn.stranded_tokens) / 3:
            read = new + turn.stranded_tokens
            if turn.edit.is_in_opening and at_cold_pace**2 >= read * turn.tokens:
                read = turn.tokens
        if wait_s >= MIN_TELLING_WAIT_S and is_whole and (is_always_cold or (hits and not could_be_hit)):
            read = turn.tokens
        is_counted = turn.call.cached_tokens == 0 and (is_always_cold or read == turn.tokens)
        return Reading(read, wait_s, not is_counted, 0 if is_counted else COMMON_BLOCK_TOKENS)

    return {turn.call.index: reading(turn, wait_s) for turn, wait_s in timed}


def _pace_s(hits: Sequence[tuple[Turn, float]]) -> float:
    """For each new token."""
    return sum(wait_s for _, wait_s in hits) / max(1, sum(t.tokens - t.known_tokens for t, _ in hits))


def _waits_are_reading(timed: Sequence[tuple[Turn, float]]) -> bool:
    """Even waits may be a whole prompt read each time, or only a distant server's fixed cost."""
    if min(wait_s for _, wait_s in timed) >= LONGEST_FIXED_WAIT_S:
        return True
    ordered = sorted((turn.tokens, wait_s) for turn, wait_s in timed)
    half = max(1, len(ordered) // 2)
    growth, slowing = (sum(values[-half:]) / sum(values[:half]) for values in zip(*ordered, strict=True))
    return bool(growth >= TELLING_GROWTH and slowing >= (1 + growth) / 2)
