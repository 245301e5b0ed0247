"""Routes that label, delete and share stored runs."""

from dataclasses import dataclass

from benchtest.home import Home
from benchtest.sharing.datasets import own_dataset
from benchtest.sharing.own_folder import ANONYMOUS, delete_runs, withdraw, withdraw_deleted
from benchtest.sharing.pull_request import open_pull_request, require_repository
from benchtest.sharing.share import draft, share
from benchtest.store import run_files
from benchtest.web.app import App
from benchtest.web.messages import Request


@dataclass(frozen=True)
class Label:
    label: str


@dataclass(frozen=True)
class Sharing:
    run_ids: tuple[str, ...]
    user: str = ANONYMOUS
    description: str | None = None
    alone: bool = False


@dataclass(frozen=True)
class RunChoice:
    run_ids: tuple[str, ...]


@dataclass(frozen=True)
class Offer:
    dataset: str
    """The name of a shared folder."""


def post_share(app: App, request: Request) -> object:
    with app.between_runs():
        wanted = request.read(Sharing)
        return share(app.home, wanted.run_ids, wanted.user, wanted.description, wanted.alone)


def post_share_preview(app: App, request: Request) -> object:
    with app.between_runs():
        wanted = request.read(Sharing)
        return draft(app.home, wanted.run_ids, wanted.user, wanted.description, wanted.alone)


def post_pull_request(app: App, request: Request) -> object:
    with app.between_runs():
        folder = own_dataset(app.home, request.read(Offer).dataset)
        return {"pull_request": open_pull_request(app.home, folder, require_repository(None))}


def post_withdraw(app: App, request: Request) -> object:
    with app.between_runs():
        return {"steps": withdraw(app.home, request.read(Sharing).run_ids)}


def post_label(home: Home, request: Request) -> object:
    return Label(run_files.relabel(home, request.params[0], request.read(Label).label))


def delete_run(home: Home, request: Request) -> object:
    run_files.delete_run(home, request.params[0])
    withdraw_deleted(home, request.params)
    return {}


def post_delete(home: Home, request: Request) -> object:
    return delete_runs(home, request.read(RunChoice).run_ids)
