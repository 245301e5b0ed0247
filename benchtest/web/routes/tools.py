"""Routes for what the other commands do: doctor, starter, releases, selfcheck, check, and a lone server."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchtest.cancel import Cancel
from benchtest.codec import encode
from benchtest.config import load_config
from benchtest.errors import InputError
from benchtest.grading.works import Scores
from benchtest.home import Home
from benchtest.records.plan import Settings
from benchtest.sharing.scrub import Scrubber
from benchtest.tools import doctor, releases, starter
from benchtest.tools.recheck import build_task, recheck
from benchtest.tools.selfcheck import selfcheck
from benchtest.web.app import App
from benchtest.web.messages import Request
from benchtest.web.routes.running import require_task_id


@dataclass(frozen=True)
class ServerChoice:
    framework: str
    model: str | None = None


@dataclass(frozen=True)
class CheckUpload:
    task: str
    content: str
    seed: int = Settings.seed
    name: str = "The file"


@dataclass(frozen=True)
class CellChoice:
    cell_ids: tuple[str, ...] = ()


def get_doctor(app: App, request: Request) -> object:
    def scan() -> object:
        report = doctor.survey(app.home)
        return {**encode(report), "bug_report": Scrubber(app.home).record(report)}

    return app.scanned("doctor", scan)


def post_releases(app: App, request: Request) -> object:
    with app.between_runs():
        return releases.look_up(app.home, load_config(app.home))


def get_job(app: App, request: Request) -> object:
    return app.job


def post_starter(app: App, request: Request) -> object:
    return app.start_job("starter", lambda say, cancel: starter.install(app.home, say, cancel).id)


def post_selfcheck(app: App, request: Request) -> object:
    return app.start_job("selfcheck", lambda say, cancel: selfcheck(cancel))


def post_recheck(app: App, request: Request) -> object:
    run_id, cell_ids = request.params[0], request.read(CellChoice).cell_ids
    return app.start_job(
        "recheck", lambda say, cancel: recheck(app.home, run_id, cell_ids, say, cancel)[0].id, run_id
    )


def post_check(app: App, request: Request) -> object:
    upload = request.read(CheckUpload)
    require_task_id(app.home, upload.task)
    subject = f"{upload.name}, as {upload.task}"
    return app.start_job("check", lambda say, cancel: _score(app.home, upload, cancel), subject)


def post_server(app: App, request: Request) -> object:
    choice = request.read(ServerChoice)
    with app.starting():
        app.bench.start_server(choice.framework, choice.model)
    return app.bench.manual.served


def delete_server(app: App, request: Request) -> object:
    app.bench.manual.stop()
    return {}


def _score(home: Home, upload: CheckUpload, cancel: Cancel) -> Scores:
    task = build_task(home, upload.task, upload.seed)
    home.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="check-", dir=home.work) as folder:
        artifact = Path(folder, Path(task.job.artifact_name).name)
        artifact.write_text(upload.content, encoding="utf-8", errors="replace")
        scores = task.score(artifact, load_config(home), home.work, None, cancel)
    if cancel.is_set:
        raise InputError("Stopped before it finished.")
    return scores
