"""A fault in one call, and how the faults of a session become its findings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchtest import units
from benchtest.records.findings import Cause, Excerpt, Finding, Loss
from benchtest.text import MOST_LISTED, grouped, listed


@dataclass(frozen=True)
class Fault:
    kind: str
    cause: Cause
    what: str
    """A clause. It never holds text of the session: that goes in `excerpt`."""
    detail: str = ""
    """Follows `what`. Faults that differ only in this are one finding."""
    excerpt: Excerpt | None = None
    call: int = 0
    cost_s: float | None = None
    shown_by: tuple[int, ...] = ()
    reread_tokens: int | None = None
    inferred: bool = False


def findings_from(faults: Iterable[Fault]) -> tuple[Finding, ...]:
    """The costliest first."""
    groups = grouped(sorted(faults, key=lambda f: f.call), lambda f: (f.kind, f.cause, f.what))
    return tuple(sorted(map(_finding, groups.values()), key=lambda finding: -(finding.cost_s or 0)))


def _finding(faults: Sequence[Fault]) -> Finding:
    first, inferred = faults[0], any(fault.inferred for fault in faults)
    losses = tuple(Loss(f.call, None if f.cost_s is None else round(f.cost_s, 3)) for f in faults)
    costs_s = [loss.cost_s for loss in losses if loss.cost_s is not None]
    cost_s = round(sum(costs_s), 3) if costs_s else None
    tokens = sum(fault.reread_tokens or 0 for fault in faults) or None
    time = "how long that took cannot be told" if cost_s is None else units.duration(cost_s)
    if tokens:
        cost = f"{'About ' * inferred}{tokens:,} tokens were read again: {time}."
    elif cost_s is None:
        cost = f"{time.capitalize()}."
    else:
        cost = f"That cost {time}." if cost_s else "The agent took it all the same."
    basis = " This is inferred from timing, as the server gives no true count of cached tokens." * inferred
    has_others = any(fault.detail != first.detail for fault in faults)
    text = f"{_turns(losses)}: {first.what}{', first' * has_others}{first.detail}. {cost}{basis}"
    return Finding(
        first.kind, first.cause, cost_s, text, losses, tokens, inferred, first.shown_by, first.excerpt
    )


def _turns(losses: Sequence[Loss]) -> str:
    numbers = sorted({loss.call + 1 for loss in losses})
    stretches = grouped(enumerate(numbers), lambda pair: pair[1] - pair[0]).values()
    words = []
    for stretch in ([str(number) for _, number in pairs] for pairs in stretches):
        words += [f"{stretch[0]} to {stretch[-1]}"] if len(stretch) > 2 else stretch
    if len(words) > MOST_LISTED:
        return f"{len(numbers):,} turns from {numbers[0]} to {numbers[-1]}"
    return f"Turn{'s' * (len(numbers) > 1)} {listed(words)}"
