"""What a run is called in a sentence: its label, or else its date."""

from datetime import datetime

from benchtest.records.run import Run


def local_time(started: str) -> datetime | None:
    try:
        return datetime.fromisoformat(started.replace("Z", "+00:00")).astimezone()
    except (ValueError, OverflowError, OSError):  # the file may be anyone's
        return None


def run_name(run: Run) -> str:
    return f'"{run.label}"' if run.label.strip() else f"the run of {_date(run, '%H:%M')}"


def distinct_names(a: Run, b: Run) -> tuple[str, str]:
    """Two runs of one plan often have the same label, and a copy has the same date too."""
    if run_name(a) != run_name(b):
        return run_name(a), run_name(b)
    first, second = (
        f"{run_name(run) if run.label.strip() else 'the run'} of {_date(run, '%H:%M:%S')}" for run in (a, b)
    )
    return (first, second) if first != second else (f"{first} ({a.id})", f"{second} ({b.id})")


def _date(run: Run, clock: str) -> str:
    return f"{at.day} {at:%b %Y}, {at:{clock}}" if (at := local_time(run.started)) else run.started
