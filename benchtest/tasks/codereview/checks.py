"""A point for each planted defect that is found, and one for finding any with no false alarm.

Every false alarm costs a point: the first takes that last one, and each further one cancels a finding.
So a review that accuses everything scores nothing, as does one that accuses nothing.
"""

from collections.abc import Callable
from functools import partial

from benchtest.tasks.codereview import pool
from benchtest.tasks.codereview.findings import accused

NO_FINDINGS = "no line starts with BUG: and names a function"


def cases(seed: int) -> dict[str, Callable[..., None]]:
    finds = {f"finds the bug in {name}": partial(_finds, name) for name in pool.planted(seed)}
    return {**finds, "raises no false alarm": _no_false_alarm}


def _judged(text: str, seed: int) -> tuple[list[str], list[str]]:
    """The accused functions that have a defect, and those that have none."""
    names, planted = accused(text, pool.functions()), pool.planted(seed)
    assert names, NO_FINDINGS
    return [name for name in planted if name in names], [name for name in names if name not in planted]


def _finds(name: str, text: str, seed: int) -> None:
    found, false_alarms = _judged(text, seed)
    assert name in found, f"missed: {pool.defects()[name]}"
    cancelled_by = dict(zip(reversed(found), false_alarms[1:], strict=False))
    assert name not in cancelled_by, f"found, but cancelled by the false alarm about {cancelled_by[name]}"


def _no_false_alarm(text: str, seed: int) -> None:
    _, false_alarms = _judged(text, seed)
    assert not false_alarms, f"accused, but correct: {', '.join(false_alarms)}"
