"""How long cells will take, going by the most similar ones that have run."""

import collections
import contextlib
from collections.abc import Iterable, Mapping

from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.orchestrator.events import PlannedCell
from benchtest.records.run import Cell
from benchtest.store.run_files import load_run

RECENT_RUNS = 3
RECENT_RUN_MAX_BYTES = 2 * 2**20  # a plan's preview must stay quick


class Estimator:
    def __init__(self, home: Home, cooldown_s: float) -> None:
        self._cooldown_s = cooldown_s
        self._totals_s: dict[tuple[str, ...], float] = collections.defaultdict(float)
        self._counts: collections.Counter[tuple[str, ...]] = collections.Counter()
        self._from_earlier: set[tuple[str, ...]] = set()
        for path in sorted(home.runs.glob("*.json"), reverse=True)[:RECENT_RUNS]:
            with contextlib.suppress(InputError, OSError):
                if path.stat().st_size <= RECENT_RUN_MAX_BYTES:
                    for cell in load_run(home, path.stem).cells:
                        self.learn(cell, cell.wall_s)
        self._from_earlier = set(self._counts)

    def learn(self, cell: Cell, took_s: float | None) -> None:
        if took_s and cell.status != "stopped":
            self._add(cell, took_s)

    def expect(self, times_s: Mapping[PlannedCell, float]) -> None:
        """Forecasts, which stand until such cells have run."""
        for cell, time_s in times_s.items():
            self._add(cell, time_s)
        self._from_earlier = set(self._counts)

    def _add(self, cell: Cell | PlannedCell, took_s: float) -> None:
        for likeness in _likenesses(cell):
            if likeness in self._from_earlier:  # those may have had other settings, and lack the loading
                self._from_earlier.remove(likeness)
                del self._totals_s[likeness], self._counts[likeness]
            self._totals_s[likeness] += took_s
            self._counts[likeness] += 1

    def time_for_s(self, cells: Iterable[PlannedCell]) -> float | None:
        """None until a cell of the same task has run. Then other tasks are taken to be average."""
        times_s = [self._time_s(cell) for cell in cells if not cell.skipped]
        known_s = [time_s for time_s in times_s if time_s is not None]
        if times_s and not known_s:
            return None
        return round((sum(known_s) / max(1, len(known_s)) + self._cooldown_s) * len(times_s), 1)

    def _time_s(self, cell: PlannedCell) -> float | None:
        return next((self._totals_s[k] / self._counts[k] for k in _likenesses(cell) if self._counts[k]), None)


def _likenesses(cell: Cell | PlannedCell) -> tuple[tuple[str, ...], ...]:
    names = (cell.task, cell.harness, cell.model, cell.framework)
    return names, names[:3], names[:2], names[:1]
