"""Past runs: opening one, and listing them all from an index that is safe to lose."""

import contextlib
import dataclasses
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from benchtest import __version__
from benchtest.analysis.run_names import local_time
from benchtest.errors import InputError
from benchtest.files import write_atomic
from benchtest.home import Home
from benchtest.records.run import Run, latest_attempts
from benchtest.store import run_files
from benchtest.store.run_files import open_file, open_run

INDEX_NAME = ".index"


@dataclass(frozen=True)
class RunSummary:
    id: str
    started: str
    """For a damaged file, when it was last changed."""
    status: str
    """The run's status, or `damaged`."""
    label: str = ""
    method: str | None = None
    error: str | None = None
    """Why the file cannot be opened."""
    cells: int = 0
    planned_cells: int = 0
    failed_cells: int = 0
    frameworks: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    harnesses: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    """Each verdict's reason."""
    keywords: tuple[str, ...] = ()
    """What else a search should find it by: its date as people write it, and `failed`."""

    def matches(self, words: Iterable[str]) -> bool:
        """Whether every word occurs in its id, date, status, label or what it ran."""
        about = (self.id, self.started, self.status, self.label, *self.keywords)
        text = "\n".join(about + self.frameworks + self.models + self.harnesses + self.tasks).casefold()
        return all(word.casefold() in text for word in words)


# What the files looked like when the summary was made, and the summary, by file name.
_Index = dict[str, tuple[str, RunSummary]]


def open_named(home: Home, reference: str) -> Run:
    """By id or by path, as typed in a terminal. Never give this a name that came over HTTP."""
    path = Path(reference)
    if os.sep not in reference and not os.path.isfile(reference):  # noqa: PTH113 (a long name must not raise)
        return open_run(home, reference)
    # A file of the data folder may have finished cells waiting in its journal.
    is_stored = path.suffix == ".json" and path.resolve().parent == home.runs.resolve()
    return open_run(home, path.stem) if is_stored else open_file(path)


def summary_of(run: Run) -> RunSummary:
    cells = latest_attempts(run.cells)
    plan, failed_cells = run.plan, sum(cell.status == "error" for cell in cells)
    planned = (entry.name or entry.id for entry in plan.frameworks)
    return RunSummary(
        id=run.id,
        started=run.started,
        status=run.status,
        label=run.label,
        method=run.method,
        cells=len(cells),
        planned_cells=run.planned_cells,
        failed_cells=failed_cells,
        frameworks=_distinct(cell.framework for cell in cells) or _distinct(planned),
        models=_distinct(cell.model for cell in cells),
        harnesses=_distinct(cell.harness for cell in cells) or plan.harnesses,
        tasks=_distinct(cell.task for cell in cells) or plan.tasks,
        verdicts=tuple(verdict.reason for verdict in run.verdicts),
        keywords=(*_dates(run.started), *["failed"] * bool(failed_cells or run.error)),
    )


def _dates(started: str) -> tuple[str, ...]:
    if (at := local_time(started)) is None:
        return ()
    day, month, year = at.day, at.month, at.year
    numeric = f"{at:%Y-%m-%d %d.%m.%Y %d/%m/%Y %m/%d/%Y} {day}.{month}.{year} {day}/{month}/{year}"
    return f"{at:%A} {day} {at:%B %Y %H:%M}", f"{numeric} {month}/{day}/{year}"


def list_runs(home: Home) -> tuple[RunSummary, ...]:
    """Newest first. A run is read again only when its file or journal has changed."""
    known, stamps = _read_index(home), _stamps(home)
    index = {
        name: known[name] if known.get(name, ("",))[0] == stamp else (stamp, _read(home, name, stamps))
        for name, stamp in stamps.items()
    }
    if index != known:
        _write_index(home, index)
    summaries = (summary for _, summary in index.values())
    return tuple(sorted(summaries, key=lambda summary: (summary.started, summary.id), reverse=True))


def _read(home: Home, name: str, names: Mapping[str, str]) -> RunSummary:
    path = home.runs / name
    is_shadowed = path.suffix == ".jsonl" and f"{path.stem}.json" in names
    run_id = name if is_shadowed else path.stem
    try:
        return summary_of(open_run(home, run_id))
    except (InputError, OSError) as error:
        changed = _changed(path)
        return RunSummary(run_id, changed, "damaged", error=str(error), keywords=_dates(changed))


def _stamps(home: Home) -> dict[str, str]:
    """The change time is there too, as a copy can keep the size and set the modification time."""
    seen = {}
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(home.runs) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and not os.path.isdir(entry):  # noqa: PTH112 (must not raise)
                with contextlib.suppress(OSError):  # deleted just now, or a dangling link
                    status = entry.stat()
                    seen[entry.name] = f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"
    active = run_files.active_run_id(home)
    stamps = {}
    for name, stamp in seen.items():
        stem, _, suffix = name.rpartition(".")
        if suffix in ("json", "jsonl"):
            stamps[name] = f"{stamp} {seen.get(f'{stem}.journal')} {stem == active} {f'{stem}.json' in seen}"
    return stamps


def _changed(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        return datetime.fromtimestamp(path.stat().st_mtime, timezone.utc).isoformat(timespec="seconds")
    return ""


def _seal(body: bytes) -> bytes:
    """Shows that the index is whole and by this version, so that reading it need not check every value."""
    names = ",".join(field.name for field in dataclasses.fields(RunSummary))
    return f"{__version__} {zlib.crc32(names.encode() + body)}".encode()


def _read_index(home: Home) -> _Index:
    try:
        seal, _, body = (home.runs / INDEX_NAME).read_bytes().partition(b"\n")
    except OSError:
        return {}
    if seal != _seal(body):
        return {}
    return {
        name: (stamp, RunSummary(*(tuple(v) if isinstance(v, list) else v for v in values)))  # type: ignore[arg-type]
        for name, (stamp, values) in json.loads(body).items()
    }


def _write_index(home: Home, index: _Index) -> None:
    rows = {name: (stamp, list(vars(summary).values())) for name, (stamp, summary) in index.items()}
    body = json.dumps(rows).encode()
    with contextlib.suppress(OSError):  # a read-only folder or a full disk only makes the next list slower
        write_atomic(home.runs / INDEX_NAME, _seal(body) + b"\n" + body)


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
