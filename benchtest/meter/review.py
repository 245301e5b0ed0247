"""Takes from each call what the cell's other calls show to be no measurement.

A later call may be the first to show that the server hides reasoning or misreports its cache, so this runs
over all the calls whenever they are read.
"""

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from benchtest.meter.spans import MIN_PART_TOKENS, TOLERANCE, Span
from benchtest.meter.timing import first_token_s, flagged, held_back, pace_doubt
from benchtest.records.figures import CONCURRENT_LABEL
from benchtest.records.run import Call

# When all but a few tokens were cached, the wait is one step of decoding and says nothing of prefill.
MIN_WARM_PREFILL_TOKENS = 8
# Shorter waits are mostly fixed costs, and tell nothing of how much was read.
MIN_TELLING_WAIT_S = 0.05
# Reads that a busy machine runs together are closer than this.
MIN_DELAY_S = 0.025
# Beside the rate on new prompts: up to the first there was no cache hit, and from the second there was one.
NO_HIT_RATIO = 1.05
HIT_RATIO = 1.5
# On a processor, llama.cpp may take as long over 60 tokens as over a full batch of 512. So a true hit on less
# than two batches may save no time.
MIN_TELLING_HIT_TOKENS = 1024


@dataclass(frozen=True)
class Entry:
    """A call, with what is known of it besides its record."""

    call: Call
    span: Span | None
    opened_s: float
    finished_s: float | None
    seen_share: float
    """Of its prompt, what the server may have had in its cache."""
    kept_tokens: int
    """What it surely had, and did not report."""


def reviewed(entries: Sequence[Entry]) -> tuple[Call, ...]:
    entries = sorted(entries, key=lambda entry: entry.call.index)
    hides = any(entry.span and entry.span.hides for entry in entries)
    calls = [held_back(e.call) if hides and e.span and e.span.presumed else e.call for e in entries]
    shared_s = _sharing(calls)
    calls = [_alone_decoding(call, shared_s) for call in calls]
    delay_s = max((entry.span.delay_s for entry in entries if entry.span), default=0)
    pairs = zip(_with_held_waits(calls, entries), entries, strict=True)
    calls = [_unless_delayed(call, entry.span, delay_s) for call, entry in pairs]
    calls = [_alone_waiting(call, shared_s) for call in map(_with_prefill, calls, entries)]
    return tuple(_with_believed_cache(calls, [entry.seen_share for entry in entries]))


def _sharing(calls: Sequence[Call]) -> Callable[[float, float], float]:
    """Gives, for a stretch of the cell, how long two or more calls were under way in it."""
    edges = sorted(edge for c in calls for edge in ((c.start_s, 1), (c.start_s + c.duration_s, -1)))
    times_s = [at_s for at_s, _ in edges]
    crowded = [count > 1 for count in itertools.accumulate(change for _, change in edges)]
    lengths_s = ((b - a) * is_on for (a, b), is_on in zip(itertools.pairwise(times_s), crowded, strict=False))
    totals_s = [0.0, *itertools.accumulate(lengths_s)]

    def until(at_s: float) -> float:
        at = max(0, bisect.bisect(times_s, at_s) - 1)
        return totals_s[at] + (at_s - times_s[at]) * crowded[at]

    return lambda start_s, end_s: until(end_s) - until(start_s)


def _overlapped(call: Call) -> Call:
    """A sweep's parallel calls overlap by design."""
    return call if call.label == CONCURRENT_LABEL else flagged(call, "overlapped")


def _alone_decoding(call: Call, shared_s: Callable[[float, float], float]) -> Call:
    own_s, end_s = call.server and call.server.decode_s, call.start_s + call.duration_s
    length_s = call.duration_s - call.ttft_s if call.ttft_s else own_s or call.duration_s
    if shared_s(end_s - length_s, end_s) <= TOLERANCE / 2 * (call.decode_s or length_s):
        return call
    server = call.server and replace(call.server, decode_tokens=None)
    return _overlapped(replace(call, decode_tokens=None, untimed_tokens=0, server=server))


def _alone_waiting(call: Call, shared_s: Callable[[float, float], float]) -> Call:
    own = call.server
    length_s = call.ttft_s or call.duration_s - ((own and own.decode_s) or 0)
    allowed_s = TOLERANCE / 2 * (call.ttft_s or (own and own.prefill_s) or length_s)
    if shared_s(call.start_s, call.start_s + length_s) <= allowed_s:
        return call
    return _overlapped(_without_prefill(call))


def _with_held_waits(calls: Sequence[Call], entries: Sequence[Entry]) -> list[Call]:
    """The other calls' pace dates the first token of a reply that came whole, if it was short, or if the
    stream opened just then.
    """
    paced = [c for c in calls if c.decode_tokens and not c.tokens_estimated and c.label != CONCURRENT_LABEL]
    tokens, decode_s = sum(c.decode_tokens or 0 for c in paced), sum(c.decode_s or 0 for c in paced)

    def dated(call: Call, entry: Entry) -> Call:
        if call.ttft_s or call.tokens_estimated or not entry.finished_s or "lumped" not in call.flags:
            return call
        wait_s = first_token_s(Span(entry.finished_s, call.output_tokens), tokens, decode_s)
        opened_s, writing_s = entry.opened_s, (call.output_tokens - 1) * decode_s / tokens
        slack_s = min(opened_s / 4, pace_doubt(tokens) * writing_s)
        if opened_s and abs(entry.finished_s - writing_s - opened_s) <= slack_s:
            wait_s = round(opened_s, 6)
        return replace(call, ttft_s=wait_s)

    return list(map(dated, calls, entries)) if tokens >= MIN_PART_TOKENS else list(calls)


def _unless_delayed(call: Call, span: Span | None, delay_s: float) -> Call:
    """What let one reply go in bunches may have held back the first token of any."""

    def is_spoilt(length_s: float | None) -> bool:
        return length_s is not None and delay_s > max(TOLERANCE * length_s, MIN_DELAY_S)

    # A reply that came in bunches itself was timed from the end of one, which is not late.
    if span and not span.delay_s and is_spoilt(call.decode_s):
        call = flagged(replace(call, decode_s=None, decode_tokens=None, untimed_tokens=0), "lumped")
    return flagged(replace(call, ttft_s=None), "lumped") if is_spoilt(call.ttft_s) else call


def _with_prefill(call: Call, entry: Entry) -> Call:
    if call.prompt_tokens is None or call.error:
        return call
    read = max(0, call.prompt_tokens - (call.cached_tokens or entry.kept_tokens))
    read = 0 if call.cached_tokens and read < MIN_WARM_PREFILL_TOKENS else read
    own = call.server
    server = replace(own, prefill_tokens=read) if own and own.prefill_tokens is not None else own
    return replace(call, prefill_tokens=read if call.ttft_s else None, server=server)


def _without_prefill(call: Call) -> Call:
    return replace(
        call, prefill_tokens=None, server=call.server and replace(call.server, prefill_tokens=None)
    )


def _prefill(call: Call) -> tuple[int, float] | None:
    """The tokens that the call claims to have read, and in how long."""
    if call.prefill_tokens and call.ttft_s:
        return call.prefill_tokens, call.ttft_s
    own = call.server
    return (own.prefill_tokens, own.prefill_s) if own and own.prefill_tokens and own.prefill_s else None


def _longest_wait_s(call: Call) -> float:
    return call.ttft_s or call.first_answer_s or call.duration_s


def _with_believed_cache(calls: Sequence[Call], seen_shares: Sequence[float]) -> list[Call]:
    """A count of cached tokens is held against the rate on the prompts that cannot have been cached."""
    new = [call for call, seen in zip(calls, seen_shares, strict=True) if seen <= TOLERANCE]
    reads = [read for call in new if (read := _prefill(call))]
    new_s = sum(wait_s for _, wait_s in reads)
    new_pp = sum(tokens for tokens, _ in reads) / new_s if new_s >= MIN_TELLING_WAIT_S else None
    # With no such rate, hits still show: without them, the wait for a token of any prompt would be the same.
    warm = [
        call for call, seen in zip(calls, seen_shares, strict=True) if seen > TOLERANCE and call.prompt_tokens
    ]
    most_s = max((read[1] / (c.prompt_tokens or 1) for c in warm if (read := _prefill(c))), default=0)
    # A new prompt that shared the server gives a rough one too: here, twice the rate that was seen.
    shared_s = (call.ttft_s / call.prompt_tokens / 2 for call in new if call.ttft_s and call.prompt_tokens)
    most_s = max(most_s, min(shared_s, default=0))
    shows_hits = any(HIT_RATIO * _longest_wait_s(c) / (c.prompt_tokens or 1) < most_s for c in warm)
    reports_hits = any(call.cached_tokens for call in calls)

    def judged(call: Call, seen: float) -> Literal["believed", "unsure", "wrong"]:
        if seen <= TOLERANCE or (call.cached_tokens == 0 and reports_hits):
            return "believed"
        if call.cached_tokens is None or not (read := _prefill(call)):
            return "believed" if call.cached_tokens else "unsure"
        tokens, wait_s = read
        if new_pp is None:
            return (
                "believed" if call.cached_tokens and (shows_hits or wait_s < MIN_TELLING_WAIT_S) else "unsure"
            )
        ratio = (call.prompt_tokens or 0) / wait_s / new_pp  # had it read the whole prompt
        if not call.cached_tokens:
            # A server that always says 0 may have no cache, or no count. A hit on most of a prompt shows.
            is_cold = seen >= 0.5 and ratio <= NO_HIT_RATIO
            return "wrong" if ratio >= HIT_RATIO else "believed" if is_cold else "unsure"
        if ratio > NO_HIT_RATIO or call.cached_tokens <= TOLERANCE * tokens:
            return "believed"
        # It says that it had a hit, and took the time to read everything.
        is_telling = call.cached_tokens >= max(3 * tokens, MIN_TELLING_HIT_TOKENS) and wait_s >= 1
        return "wrong" if is_telling else "unsure"

    findings = list(map(judged, calls, seen_shares))
    misreports = "wrong" in findings

    def settled(call: Call, seen: float, finding: str) -> Call:
        if misreports and seen > TOLERANCE:
            return flagged(replace(_without_prefill(call), cached_tokens=None), "cache-misreported")
        if finding != "believed":
            return _without_prefill(call)
        return replace(call, new_tokens=call.prompt_tokens) if call.cached_tokens == 0 else call

    return list(map(settled, calls, seen_shares, findings))
