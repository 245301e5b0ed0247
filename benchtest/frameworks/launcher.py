"""Brings a framework's server up, or finds it up already, and hands it over once it has answered."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchtest.chat.cancel import Cancel
from benchtest.chat.target import Quirks
from benchtest.config import fill
from benchtest.frameworks import environment, ports
from benchtest.frameworks.adapter import Command, Start
from benchtest.frameworks.base import Framework
from benchtest.frameworks.log import ServerLog
from benchtest.frameworks.peer import Loaded
from benchtest.frameworks.process import OwnProcess, Process, SharedService
from benchtest.frameworks.readiness import PortTakenError, Ready, Waiter, deadline
from benchtest.frameworks.reuse import Reusable, find_reusable, local_target
from benchtest.frameworks.running import Borrowed, Started
from benchtest.frameworks.server import Order, Server, StartError
from benchtest.frameworks.warmup import negotiate
from benchtest.home import Home
from benchtest.models.model import Model
from benchtest.results.records import Recipe

Narrate = Callable[[str], None]
STATE = "$STATE"
"""Stands in a recipe for the private folder, whose name differs on every start."""


def launch(framework: Framework, order: Order, home: Home, cancel: Cancel, narrate: Narrate) -> Server:
    with deadline(cancel, order.timeout_s) as limit, _named(framework):
        if found := find_reusable(framework, order.model_ref, order.model, limit):
            return _reuse(framework, order, found, limit, narrate)
        port = framework.port or ports.any_free()
        try:
            return _start(framework, order, port, home, limit, narrate)
        except PortTakenError:
            if not (framework.built_in or framework.uses("port")):
                raise
        other = ports.any_free()
        narrate(f"Port {port} is in use by something else, which is left alone. Using port {other}.")
        return _start(framework, order, other, home, limit, narrate)


def reusable(framework: Framework, model_ref: str, model: Model | None) -> tuple[int, ...] | None:
    """The pids of the server that `launch` would reuse, or None if it would start one."""
    with deadline(Cancel(), 3) as limit:
        found = find_reusable(framework, model_ref, model, limit)
    return found.pids if found else None


@contextmanager
def _named(framework: Framework) -> Iterator[None]:
    try:
        yield
    except (StartError, OSError) as error:
        raise StartError(f"{framework.name} did not start: {error}") from None


def _reuse(framework: Framework, order: Order, found: Reusable, limit: Cancel, narrate: Narrate) -> Server:
    narrate(f"Reusing the {framework.name} on port {framework.port}. Its settings are unknown.")
    quirks = found.adapter.quirks(order) if found.adapter else Quirks()
    terms = negotiate(replace(found.target, model=found.loaded.id, quirks=quirks), limit, order.thinking)
    if error := terms.answer.reply.error:
        raise StartError(
            f"the one that is already on port {framework.port} failed a warm-up: {error}. "
            "Stop it, and benchtest will start its own."
        )
    notes = ("The server was already running, so its settings are unknown.", *terms.notes)
    recipe = replace(
        _recipe(framework, order, found.loaded),
        framework_version=found.sighting.version,
        reused=True,
        warmup_s=terms.answer.duration_s,
        notes=notes + (("The chosen draft model was not loaded into it.",) if order.draft else ()),
    )
    return Borrowed(framework.name, terms.target, recipe, found.pids)


def _start(
    framework: Framework, order: Order, port: int, home: Home, limit: Cancel, narrate: Narrate
) -> Server:
    command = _command(framework, order, port, home, limit)
    if command.shared:
        port = command.shared.port
    elif not ports.is_free(port):
        raise PortTakenError(port)
    env = _environment(framework, order, command)
    secrets = environment.secrets_in(command.argv, env)
    shown = environment.hide_arguments(command.argv, secrets)
    log = ServerLog(order.log_path, shlex.join(shown), secrets)
    if limit.reason:
        raise StartError(limit.reason)
    narrate(f"Starting {framework.name} on port {port}.")
    began = time.monotonic()
    process = _spawn(framework, order, command, env, port, log)
    try:
        target = replace(local_target(framework, port), model=command.model_id)
        ready = Waiter(framework, order, process, target, limit).wait(began)
        recipe = _started_recipe(framework, order, command, ready)
        recipe = replace(
            recipe,
            framework_version=ready.version or framework.version(home, limit),
            arguments=tuple(argument.replace(str(order.state_dir), STATE) for argument in shown),
            server_log=os.path.relpath(order.log_path, home.root),
        )
        return Started(framework.name, ready.target, recipe, process.pids, process, log, narrate)
    except BaseException as error:
        process.stop()
        if type(error) is StartError:
            raise StartError(f"{environment.hide(str(error), secrets)} {log.telling()}") from None
        raise


def _command(framework: Framework, order: Order, port: int, home: Home, limit: Cancel) -> Command:
    install = framework.probe(home)
    if not install.path:
        raise StartError(f"{install.problem}" + (f" To install it: {install.fix}" if install.fix else ""))
    if problem := order.draft and framework.cannot_draft(order.draft):
        raise StartError(f"{problem} Choose another draft model, or none.")
    order.state_dir.mkdir(parents=True, exist_ok=True)
    adapter, model = framework.adapter, order.model
    env = adapter.environment(order, port) if adapter else {}
    if framework.built_in and model:
        command = framework.built_in.command(Start(order, model, Path(install.path), port, limit))
        return replace(command, env={"HF_HUB_OFFLINE": "1", **env, **command.env})
    if not framework.config.start_cmd:
        raise StartError(f'"{order.model_ref}" is not on disk. `benchtest models` lists the models that are.')
    path = str(model.path) if model else order.model_ref
    _, *arguments = fill(
        framework.config.start_cmd,
        model=order.model_ref,
        model_path=path,
        port=port,
        ctx=order.ctx_tokens,
        max_tokens=order.max_tokens,
    )
    by_path = framework.uses("model_path") and not framework.uses("model")
    return Command((install.path, *arguments), path if by_path else order.model_ref, env=env)


def _environment(framework: Framework, order: Order, command: Command) -> dict[str, str]:
    """The user's own command, and a shared service's, get the user's own environment."""
    adapter = framework.built_in
    if command.shared:
        return {**os.environ, **framework.config.env}
    env = environment.inherited(adapter.own_variables) if adapter else dict(os.environ)
    if adapter and adapter.private_home:
        (order.state_dir / "home").mkdir(exist_ok=True)
        env["HOME"] = str(order.state_dir / "home")
    return environment.completed({**env, **command.env, **framework.config.env})


def _spawn(
    framework: Framework, order: Order, command: Command, env: dict[str, str], port: int, log: ServerLog
) -> Process:
    if command.shared:
        return SharedService(command.argv, command.shared, env, log)
    return OwnProcess(command.argv, env, order.state_dir if framework.built_in else None, port, log)


def _recipe(framework: Framework, order: Order, loaded: Loaded) -> Recipe:
    model = order.model
    return Recipe(
        framework_id=framework.id,
        quantisation=(model.quantisation if model else None) or loaded.quantisation,
        weights_bytes=model.size_bytes if model else None,
        model_fingerprint=(model.fingerprint or None) if model else None,
        speculation=loaded.speculation,
        ctx_tokens=loaded.ctx_tokens,
    )


def _started_recipe(framework: Framework, order: Order, command: Command, ready: Ready) -> Recipe:
    adapter, notes = framework.built_in, [*command.notes, *ready.notes]
    ctx_tokens = ready.loaded.ctx_tokens or (order.ctx_tokens if adapter or framework.uses("ctx") else None)
    if ctx_tokens not in (None, order.ctx_tokens):
        notes.append(f"The server's context is {ctx_tokens:,} tokens, not the run's {order.ctx_tokens:,}.")
    prompt_cache = (order.prompt_cache or not adapter.switches_cache) if adapter else None
    if not order.prompt_cache and prompt_cache is not False:
        notes.append(f"benchtest cannot turn off {framework.name}'s prompt cache.")
    if framework.config.env:
        notes.append(f"config.json also sets {', '.join(sorted(framework.config.env))}.")
    return replace(
        _recipe(framework, order, ready.loaded),
        environment={
            name: value.replace(str(order.state_dir), STATE)
            for name, value in command.env.items()
            if name not in framework.config.env and not command.shared
        },
        load_s=ready.load_s,
        warmup_s=ready.warmup_s,
        draft_model=order.draft.id if order.draft else None,
        ctx_tokens=ctx_tokens,
        prompt_cache=prompt_cache,
        notes=tuple(notes),
    )
