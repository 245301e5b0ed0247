"""What is installed and what is missing. The report is made to be pasted in public, so it holds no key."""

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from benchtest import __version__
from benchtest.cancel import Cancel
from benchtest.config import Config, load_config
from benchtest.errors import InputError
from benchtest.frameworks.base import Framework
from benchtest.frameworks.neighbours import Neighbour, model_servers
from benchtest.frameworks.registry import discover, frameworks, stores
from benchtest.grading.browser.chromium import find_browser
from benchtest.harnesses.base import Harness
from benchtest.harnesses.registry import harnesses
from benchtest.home import Home
from benchtest.machine import probes
from benchtest.machine.energy.gauge import Gauge, Reading
from benchtest.machine.facts import Conditions, Install, Machine, Memory
from benchtest.machine.sandbox import confinement
from benchtest.machine.usage import TreeMemory
from benchtest.machine.watch import Watch
from benchtest.models.model import Model
from benchtest.models.stores import Store
from benchtest.orchestrator.planning.suggest import Suggestion, suggestions

_MOST_SUGGESTIONS = 6


@dataclass(frozen=True, kw_only=True)
class ProgramReport(Install):
    id: str
    name: str


@dataclass(frozen=True)
class StoreReport:
    kind: str
    path: str
    found: bool
    models: int
    fix: str | None
    """How to put a model in it, when it has none."""


@dataclass(frozen=True)
class Report:
    benchtest: str
    data_folder: str
    machine: Machine
    memory: Memory
    conditions: Conditions
    own_memory: TreeMemory | None
    """benchtest's own, which shows whether the memory probe works here."""
    frameworks: tuple[ProgramReport, ...]
    harnesses: tuple[ProgramReport, ...]
    browser: Install
    confinement: confinement.Confinement
    energy: Install
    """Its `version` is the counter's method."""
    stores: tuple[StoreReport, ...]
    neighbours: tuple[Neighbour, ...]
    suggestions: tuple[Suggestion, ...]
    problems: tuple[str, ...]
    """What would stop any run: a broken config.json, or a data folder that cannot be written."""


def survey(home: Home) -> Report:
    config, problems = _config(home)
    if not home.is_writable():
        problems += (f"{home.root} cannot be written. Set BENCHTEST_HOME to another folder.",)
    memory = probes.memory()
    with Watch([os.getpid()]) as watch:
        models = discover(home, config)
    # Asking a Python or Node program for its version takes seconds.
    with ThreadPoolExecutor() as pool:
        servers = pool.map(lambda framework: _framework(framework, home), frameworks(config).values())
        agents = pool.map(_harness, harnesses(config).values())
        return Report(
            benchtest=__version__,
            data_folder=str(home.root),
            machine=probes.describe(),
            memory=memory,
            conditions=watch.conditions,
            own_memory=watch.peak,
            browser=find_browser(config),
            confinement=confinement.probe(home),
            energy=_energy(),
            frameworks=tuple(servers),
            harnesses=tuple(agents),
            stores=tuple(_store(store, models) for store in stores(home, config)),
            neighbours=model_servers(),
            suggestions=suggestions(config, models, memory)[:_MOST_SUGGESTIONS],
            problems=problems,
        )


def _config(home: Home) -> tuple[Config, tuple[str, ...]]:
    try:
        return load_config(home), ()
    except InputError as error:
        # The message quotes the text around the fault, which may be a key in an `env`.
        where = re.split(r", (?:near|found) ", str(error))[0].rstrip(".")
        return Config(), (f"{where}. Until it is corrected, this report uses the defaults.",)


def _framework(framework: Framework, home: Home) -> ProgramReport:
    install = replace(framework.probe(home), version=framework.version(home))
    adapter = framework.built_in
    if adapter and install.path and (slow := adapter.slow_build(Path(install.path), Cancel())):
        problem = " ".join(f"It {handicap.cause}." for handicap in slow)
        install = replace(install, problem=problem, fix=" ".join(handicap.fix for handicap in slow))
    return ProgramReport(id=framework.id, name=framework.name, **vars(install))


def _harness(harness: Harness) -> ProgramReport:
    return ProgramReport(id=harness.id, name=harness.name, **vars(harness.probe()))


def _energy() -> Install:
    with contextlib.closing(Gauge()) as gauge:
        readings = gauge.read()
    method = next((reading.method for reading in readings if isinstance(reading, Reading)), None)
    return Install(bool(method), version=method, problem=None if method else "; ".join(map(str, readings)))


def _store(store: Store, models: tuple[Model, ...]) -> StoreReport:
    count = sum((model.store, model.store_root) == (store.kind, store.root) for model in models)
    found = os.access(store.root, os.R_OK)
    needs_fix = not found if store.kind == "folder" else not count
    return StoreReport(store.kind, str(store.root), found, count, store.fix if needs_fix else None)
