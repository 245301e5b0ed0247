"""Why one contestant was slower than another, as far as the meter can tell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple

from benchtest.analysis.entry import Entry
from benchtest.analysis.ranking import Ranking
from benchtest.records.kinds import Kind
from benchtest.records.metrics import CACHED, PP, SMALLEST, TGS, TOKENS_IN, TOKENS_OUT, Metric
from benchtest.records.run import Call, TimeSplit

# A cause is named only when the two differ on it by much more than repeats of one cell do.
_CLEAR_CACHE_GAP = 0.2
_CLEAR_RATIO = 1.25


def time_split(entry: Entry, kind: Kind) -> list[float]:
    """The TIME_PARTS of the middle repeat or two, which add up to the median that the table shows."""
    timed = sorted(entry.samples(kind.criteria[-1]), key=lambda sample: sum(sample[1].values()))
    splits = []
    for cell, parts in timed[(len(timed) - 1) // 2 : len(timed) // 2 + 1]:
        own_s = _with_server_clock(split, cell.calls) if (split := kind.split(cell)) else []
        if sum(own_s) <= SMALLEST:
            return []
        splits.append([part_s * sum(parts.values()) / sum(own_s) for part_s in own_s])
    return [sum(parts_s) / len(splits) for parts_s in zip(*splits, strict=True)]


def _with_server_clock(split: TimeSplit, calls: Sequence[Call]) -> list[float]:
    """Where a reply was held back, the server's own clock still says how long it read and wrote."""
    waiting_s, decoding_s, unattributed_s, harness_s = (max(0.0, part_s) for part_s in astuple(split))
    held = [(c, c.server) for c in calls if c.server and c.ttft_s is None and "overlapped" not in c.flags]
    read_s = min(unattributed_s, sum(own.prefill_s or 0 for _, own in held))
    unseen_s = sum(max(0, (own.decode_s or 0) - (call.decode_s or 0)) for call, own in held)
    written_s = min(unattributed_s - read_s, unseen_s)
    return [waiting_s + read_s, decoding_s + written_s, unattributed_s - read_s - written_s, harness_s]


def explain(ranking: Ranking, kind: Kind, cite: Callable[[Entry, Metric], str]) -> str | None:
    """A clause to follow "A finished 3.1× sooner than B; "."""
    assert ranking.closest
    fast, slow = ranking.closest.first, ranking.closest.second

    def both(metric: Metric) -> tuple[float, float] | None:
        a, b = (ranking.figure(entry, metric) for entry in (fast, slow))
        return (a.median, b.median) if a and b and a.compares_with(b) else None

    def ratio(metric: Metric) -> float:
        return found[0] / found[1] if (found := both(metric)) and min(found) > SMALLEST else 1

    def against(metric: Metric) -> str:
        return f"{cite(fast, metric)} against {cite(slow, metric)} {metric.unit or 'tokens'}"

    def waiting() -> str:
        if (shares := both(CACHED)) and shares[0] - shares[1] >= _CLEAR_CACHE_GAP:
            return (
                f"re-reading the prompt ({cite(fast, CACHED)} came from cache, against {cite(slow, CACHED)})"
            )
        if ratio(TOKENS_IN) <= 1 / _CLEAR_RATIO:
            return f"reading longer prompts ({against(TOKENS_IN)})"
        return f"prefill speed ({against(PP)})" if ratio(PP) > 1 else "waiting for the first token"

    def decoding() -> str:
        # Only a wall time grows with what was written: a replay is charged for the recorded length.
        if kind.criteria[-1].name == "wall_s" and 1 / ratio(TOKENS_OUT) > max(1, ratio(TGS)):
            return f"the length of the output ({against(TOKENS_OUT)})"
        return f"decode speed ({against(TGS)})" if ratio(TGS) > 1 else "decoding"

    def unattributed() -> str:
        calls = [call for cell in slow.counted for call in cell.calls]
        if any(call.error for call in calls):
            return "inside calls that failed or could not be timed"
        return "inside calls, where the wait could not be told from the decoding"

    if sum(cell.failure == "timeout" for cell in slow.counted) * 2 >= len(slow.counted):
        return f"{slow.name} ran into the time cap"
    own_s = time_split(fast, kind)
    gaps_s = [b - a for a, b in zip(own_s, time_split(slow, kind), strict=False)]
    if sum(gaps_s) <= 0:
        prefill = next((metric for metric in kind.columns if metric.name == "pp" and both(metric)), None)
        return f"it reads new prompts at {against(prefill)}" if prefill else None
    for part in (0, 1):  # the faster one's unattributed time may all have been waiting, or all decoding
        unsure_s = min(own_s[2], max(0, gaps_s[part]))
        gaps_s[part], gaps_s[2] = gaps_s[part] - unsure_s, gaps_s[2] + unsure_s
    causes = (waiting, decoding, unattributed, lambda: "spent in the harness and its tools")
    amount = "most" if max(gaps_s) > sum(gaps_s) / 2 else "the largest part"
    return f"{amount} of the gap is {causes[gaps_s.index(max(gaps_s))]()}"
