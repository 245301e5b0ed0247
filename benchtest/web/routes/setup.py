"""Routes for setting a run up: what there is to choose from, and remembering the choice."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.codec import Json
from benchtest.config import choose_model, load_config
from benchtest.errors import InputError
from benchtest.frameworks.base import Framework
from benchtest.frameworks.registry import discover, find_framework, frameworks
from benchtest.grading.browser.chromium import find_browser
from benchtest.harnesses.base import Harness
from benchtest.harnesses.registry import harnesses
from benchtest.home import Home
from benchtest.machine import probes
from benchtest.machine.facts import Memory
from benchtest.models.discover import find_model
from benchtest.models.model import Model
from benchtest.orchestrator.planning.catalog import default_model, list_models
from benchtest.orchestrator.planning.prepare import DEFAULT_BUDGET_S
from benchtest.orchestrator.planning.suggest import suggest_models
from benchtest.records.plan import Plan, Settings
from benchtest.records.standards import tier_for
from benchtest.tasks.base import TaskSource
from benchtest.tasks.registry import list_tasks
from benchtest.tools import starter
from benchtest.web.app import App
from benchtest.web.messages import Request

_OPTION_KEYS = ("name", "help", "values", "range", "default", "lossy")


@dataclass(frozen=True)
class ModelChoice:
    model: str | None = None
    draft_model: str | None = None


def get_setup(app: App, request: Request) -> object:
    return app.scanned("setup", lambda: _scan_setup(app))


def get_models(app: App, request: Request) -> object:
    ctx_tokens = request.whole_number("ctx")
    if ctx_tokens is None:
        return app.scanned("models", lambda: _scan_models(app.home))
    with app.between_runs():
        return _scan_models(app.home, ctx_tokens)


def get_suggestions(app: App, request: Request) -> object:
    with app.between_runs():
        return suggest_models(app.home, request.whole_number("ctx"))


def scan_ahead(app: App) -> None:
    """Before a run starts, so that a page opened during it has something to show."""
    app.scanned("setup", lambda: _scan_setup(app), fresh=False)
    app.scanned("models", lambda: _scan_models(app.home), fresh=False)


def post_model(app: App, request: Request) -> object:
    framework = find_framework(load_config(app.home), request.params[0])
    choice = request.read(ModelChoice)
    choose_model(app.home, framework.id, choice.model, choice.draft_model)
    return choice


def _scan_models(home: Home, ctx_tokens: int | None = None) -> object:
    return list_models(home, load_config(home), ctx_tokens)


def _scan_setup(app: App) -> object:
    home, config = app.home, load_config(app.home)
    machine, memory, models = probes.describe(), probes.memory(), discover(home, config)
    tasks, task_problems = list_tasks(TaskSource(home))
    return {
        "machine": machine,
        "memory": memory,
        "frameworks": [_framework(f, home, models, memory) for f in frameworks(config).values()],
        "harnesses": [_harness(harness) for harness in harnesses(config).values()],
        "tasks": [{**vars(task), "uses_harness": task.uses_harness} for task in tasks],
        "model_sets": config.model_sets,
        "defaults": Plan(settings=Settings(repeats="auto")),
        "standard": tier_for(machine.ram_bytes).tier,
        "budget_s": DEFAULT_BUDGET_S,
        "cell_timeout_s": config.cell_timeout_s,
        "browser": find_browser(config),
        "starter": starter.offer(),
        "problems": [*filter(None, [app.folder_problem()]), *task_problems],
    }


def _framework(framework: Framework, home: Home, models: Sequence[Model], memory: Memory) -> Json:
    default = default_model(framework, models, memory) if framework.needs_model_on_disk else None
    return {
        "id": framework.id,
        "name": framework.name,
        "port": framework.port,
        "needs_model_on_disk": framework.needs_model_on_disk,
        "model": _model_id(framework.config.model, models),
        "draft_model": _model_id(framework.config.draft_model, models),
        "default_model": default.id if default else None,
        "options": [{key: getattr(option, key) for key in _OPTION_KEYS} for option in framework.options],
        **vars(framework.probe(home)),
    }


def _harness(harness: Harness) -> Json:
    return {
        "id": harness.id,
        "name": harness.name,
        "description": harness.description,
        **vars(harness.probe()),
    }


def _model_id(ref: str | None, models: Sequence[Model]) -> str | None:
    """config.json may give a short name or a path, where the page's lists go by id."""
    with contextlib.suppress(InputError):
        if ref and (model := find_model(ref, models)) in models:
            return model.id
    return ref
