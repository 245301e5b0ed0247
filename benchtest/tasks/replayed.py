"""What a run's replays sent again, in words, and where that is kept."""

import contextlib
from dataclasses import dataclass

from benchtest.analysis.names import harness_name
from benchtest.analysis.run_names import run_name
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.store.run_files import open_run
from benchtest.tasks.recording import recordings
from benchtest.tasks.replay import PREFIX
from benchtest.tasks.session.task import SESSION_ID


@dataclass(frozen=True)
class Replayed:
    task: str
    text: str
    run_id: str | None = None
    """None where the data folder does not hold it."""
    cell_id: str | None = None


def replayed(home: Home | None, task: str) -> Replayed | None:
    """None for a task that is no replay. `home` is None for someone else's run."""
    if task == SESSION_ID:
        return Replayed(task, "Replays the agent's session that comes with benchtest.")
    if not task.startswith(PREFIX):
        return None
    source, _, cell_id = task.removeprefix(PREFIX).partition("/")
    if not cell_id:
        name, _, count = source.partition(":")
        what = f'{f"the first {count} requests of " if count else ""}the recording "{name}"'
        if home and (run_id := recordings(home).get(name)):
            return Replayed(task, f"Replays {what}.", run_id)
        return Replayed(task, f"Replays {what}, which is not in this data folder.")
    with contextlib.suppress(InputError):
        run = open_run(home, source) if home else None
        if run and (cell := next((cell for cell in run.cells if cell.id == cell_id), None)):
            sent = f"what {harness_name(cell.harness)} sent to {cell.framework} for {cell.task}"
            return Replayed(task, f"Replays {sent}: cell {cell_id} of {run_name(run)}.", source, cell_id)
    return Replayed(task, f"Replays cell {cell_id} of run {source}, which is not in this data folder.")
