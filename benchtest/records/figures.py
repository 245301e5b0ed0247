"""A cell's figures, from its calls and wall time alone, so that anyone can recompute them."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from benchtest.records.details import ReplayDetail
from benchtest.records.run import Call, Cell, RateSource, ServerTimings, TimeSplit

# A sweep's parallel streams share the processor, so their rates say nothing about a single stream's.
CONCURRENT_LABEL = "concurrent"
# Log-probabilities slow a server, and some turn speculation off for them.
UNTIMED_LABEL = "untimed"
# A rate that rests on less of its cell's tokens is thin: true of those tokens, and perhaps not of the rest.
THIN_COVERAGE = 0.5
# Below this share of a cell's output, a loop or an estimate in one call hardly moves the cell's speed.
MINOR_SHARE = 0.1

_CALL_FLAGS = ("lumped", "overlapped", "not-streamed", "cache-leak", "cache-misreported")
_UNTIMED_LABELS = (CONCURRENT_LABEL, UNTIMED_LABEL)

_Covered = tuple[float | None, float | None]
"""A rate, and the share of the tokens that it rests on."""
_Sourced = tuple[float | None, float | None, RateSource]


def with_figures(cell: Cell) -> Cell:
    answered = [call for call in cell.calls if call.output_tokens or call.prompt_tokens]
    timed = [call for call in answered if call.error is None and call.label not in _UNTIMED_LABELS]
    # The estimate for a call that was cut off must not spoil the rates of the counted ones.
    timed = [call for call in timed if not call.tokens_estimated] or timed
    waits_s = [call.ttft_s for call in timed if call.ttft_s is not None and "overlapped" not in call.flags]
    counted = [call for call in answered if call.prompt_tokens is not None]

    output_tokens = sum(call.output_tokens for call in answered) if answered else None
    prompt_tokens = sum(call.prompt_tokens or 0 for call in counted) if counted else None
    reports_cache = any(call.cached_tokens is not None for call in counted)
    reports_cache &= not any("cache-misreported" in call.flags for call in counted)
    cached_tokens = sum(call.cached_tokens or 0 for call in counted) if reports_cache else None
    tgs, tgs_coverage, tgs_source = best_decoding(timed, output_tokens)
    to_read = sum(map(_to_read, counted))
    pp, pp_coverage, pp_source = _better(timed, lambda calls: _prefilling(calls, to_read))
    cell = replace(
        cell,
        ttft_s=round(statistics.median(waits_s), 6) if waits_s else None,
        tgs=tgs,
        pp=pp,
        tps=_ratio(output_tokens, cell.wall_s) if timed else None,
        prompt_tokens=prompt_tokens,
        cached_tokens=cached_tokens,
        output_tokens=output_tokens,
        tokens_estimated=any(call.tokens_estimated for call in answered),
        cache_share=_ratio(cached_tokens, prompt_tokens),
        tgs_coverage=tgs_coverage,
        pp_coverage=pp_coverage,
        tgs_source=tgs_source,
        pp_source=pp_source,
        time=_split(cell.calls, cell.wall_s) if cell.wall_s is not None else None,
    )
    missing = [name for name in ("ttft_s", "tgs", "pp", "tps") if getattr(cell, name) is None]
    is_untimed = any(call.label == UNTIMED_LABEL for call in answered)
    reasons = {name: "this task times no call" if is_untimed else _why(name, timed) for name in missing}
    return replace(cell, unmeasured={**cell.unmeasured, **reasons})


def flags_of_calls(cell: Cell) -> list[str]:
    """Those that a cell with its figures takes from its calls."""
    seen = {slug for call in cell.calls if call.label != UNTIMED_LABEL for slug in call.flags}

    def is_widespread(slug: str) -> bool:
        tokens = sum(call.output_tokens for call in cell.calls if slug in call.flags)
        return tokens > MINOR_SHARE * (cell.output_tokens or 0)

    # A replay's work is fixed, so there a loop can flatter nothing but speculation.
    is_plain = cell.recipe.speculation is False or cell.recipe.reported.get("speculation") == "off"
    spoilers = (
        ("estimated",) if is_plain and isinstance(cell.detail, ReplayDetail) else ("estimated", "looping")
    )
    return [*filter(is_widespread, spoilers), *(slug for slug in _CALL_FLAGS if slug in seen)]


def decode_rate(calls: Sequence[Call]) -> float | None:
    usable = [call for call in calls if call.decode_s and call.decode_tokens]
    return _ratio(sum(c.decode_tokens or 0 for c in usable), sum(c.decode_s or 0 for c in usable))


def prefill_rate(calls: Sequence[Call]) -> float | None:
    usable = [call for call in calls if call.ttft_s and call.prefill_tokens]
    return _ratio(sum(c.prefill_tokens or 0 for c in usable), sum(c.ttft_s or 0 for c in usable))


def decode_coverage(calls: Sequence[Call]) -> float | None:
    return _decoding(calls, sum(call.output_tokens for call in calls))[1]


def best_decoding(calls: Sequence[Call], output_tokens: int | None) -> _Sourced:
    return _better(calls, lambda own: _decoding(own, output_tokens))


def is_thin(coverage: float | None) -> bool:
    return coverage is not None and coverage < THIN_COVERAGE


def agree(stored: Any, computed: Any) -> bool:
    """Whether a stored figure is the recomputed one. Figures are stored to four decimals or more."""
    if isinstance(stored, dict) and isinstance(computed, dict):
        return all(agree(stored[key], computed[key]) for key in stored)
    if isinstance(stored, (int, float)) and isinstance(computed, float):
        return math.isclose(stored, computed, rel_tol=1e-6, abs_tol=1e-3)
    return bool(stored == computed)


def _by_its_server(call: Call) -> Call:
    own = call.server or ServerTimings()
    return replace(
        call,
        ttft_s=own.prefill_s,
        prefill_tokens=own.prefill_tokens,
        decode_s=own.decode_s,
        decode_tokens=own.decode_tokens,
        untimed_tokens=0,
    )


def _decoding(calls: Sequence[Call], output_tokens: int | None) -> _Covered:
    timed = sum(c.output_tokens - c.untimed_tokens for c in calls if c.decode_s and c.decode_tokens)
    return decode_rate(calls), _ratio(timed, output_tokens)


def _prefilling(calls: Sequence[Call], to_read: int) -> _Covered:
    return prefill_rate(calls), _ratio(
        sum(_to_read(c) for c in calls if c.ttft_s and c.prefill_tokens), to_read
    )


def _to_read(call: Call) -> int:
    return (call.prompt_tokens or 0) if call.new_tokens is None else call.new_tokens


def _better(calls: Sequence[Call], rate: Callable[[Sequence[Call]], _Covered]) -> _Sourced:
    """The server's figure stands in only for one that is missing or thin, and only if it covers more."""
    measured = rate(calls)
    if not measured[0] or is_thin(measured[1]):
        own = rate([_by_its_server(call) for call in calls])
        if own[0] and not (measured[0] and is_thin(own[1])):
            return *own, "server"
    return *measured, "measured"


def _ratio(amount: float | None, per: float | None) -> float | None:
    return round(amount / per, 4) if amount is not None and per else None


def _why(name: str, timed: Sequence[Call]) -> str:
    if not timed:
        return "no call succeeded"
    if all("not-streamed" in call.flags for call in timed):
        return "the replies were not streamed"
    raised = {slug for call in timed for slug in call.flags}
    reasons = {
        "the calls overlapped, so they did not have the server to themselves": "overlapped" in raised,
        "the server sent tokens in a lump, or counted some that it never sent": "lumped" in raised,
    }
    if name == "pp":
        waited = [call for call in timed if call.ttft_s and "overlapped" not in call.flags]
        reasons["nearly all of the prompt came from cache"] = any(c.prefill_tokens == 0 for c in waited)
        silence = "the server does not report cached tokens truly, or at all, and a cache hit was possible"
        reasons[silence] = any(call.prefill_tokens is None for call in waited)
    return "; ".join(text for text, holds in reasons.items() if holds) or "the replies were too short to time"


def _split(calls: Sequence[Call], wall_s: float) -> TimeSplit:
    """Where calls overlap, a moment counts once: as decoding if any call decodes, else as waiting."""
    waiting = [(c.start_s, c.start_s + c.ttft_s) for c in calls if c.ttft_s]
    decoding = [
        (c.start_s + (c.ttft_s or 0), c.start_s + (c.ttft_s or 0) + c.decode_s) for c in calls if c.decode_s
    ]
    decoding_s = _covered_s(decoding)
    attributed_s = _covered_s(waiting + decoding)
    calling_s = max(attributed_s, _covered_s((c.start_s, c.start_s + c.duration_s) for c in calls))
    parts_s = (attributed_s - decoding_s, decoding_s, calling_s - attributed_s, wall_s - calling_s)
    return TimeSplit(*(round(max(0.0, part), 6) for part in parts_s))


def _covered_s(spans: Iterable[tuple[float, float]]) -> float:
    total_s = reached_s = 0.0
    for start_s, end_s in sorted(spans):
        total_s += max(0.0, end_s - max(start_s, reached_s))
        reached_s = max(reached_s, end_s)
    return total_s
