"""Brings a framework's server up, or finds it up already, and hands it over once it has answered."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchtest.cancel import Cancel
from benchtest.chat.target import Quirks
from benchtest.frameworks import ports, recipes
from benchtest.frameworks.adapter import Command
from benchtest.frameworks.base import Framework
from benchtest.frameworks.inspection import Inspector
from benchtest.frameworks.launch.invocation import command_for, environment_for, secrets_in
from benchtest.frameworks.launch.log import ServerLog
from benchtest.frameworks.launch.process import OwnProcess, Process, SharedService
from benchtest.frameworks.launch.readiness import PortTakenError, Waiter, deadline
from benchtest.frameworks.launch.reuse import Reusable, find_reusable, local_target
from benchtest.frameworks.running import Server, Started
from benchtest.frameworks.server import LaunchSpec, SetupError, StartError
from benchtest.frameworks.warmup import negotiate
from benchtest.home import Home
from benchtest.models.model import Model
from benchtest.records.run import Recipe
from benchtest.records.servers import ServerSpec
from benchtest.redaction import hide, hide_arguments

# For whatever is on the port to say what it is. Something that is not a web server may never answer.
RECOGNITION_S = 5
_IF_HUNG = (
    "If its log shows that it was still loading, choose a smaller model or raise the time limit, "
    "which for an automatic plan follows the budget."
)
_IF_UNRUN = ". Check that its program is there and can be run; `benchtest doctor` shows what is found."
_IF_FAILED = "Check that this version of the server supports the model and the options, and run it again."


def launch(
    framework: Framework, spec: LaunchSpec, home: Home, cancel: Cancel, narrate: Callable[[str], None]
) -> Server:
    found = _find(framework, spec, spec.model, cancel)
    with deadline(cancel, spec.timeout_s) as limit:
        attempt = _Launch(framework, spec, home, cancel, limit, narrate)
        try:
            return attempt.reuse(found) if found else attempt.start()
        except (StartError, OSError) as error:
            kind = SetupError if isinstance(error, SetupError | OSError) else StartError
            failure = kind(f"{framework.name} did not start: {error}{_IF_UNRUN * isinstance(error, OSError)}")
            failure.recipe = attempt.tried
            raise failure from None


def reusable(framework: Framework, spec: ServerSpec, model: Model | None) -> tuple[int, ...] | None:
    """The pids of the server that `launch` would reuse, or None if it would start one."""
    found = _find(framework, spec, model, Cancel())
    return found.pids if found else None


def _find(framework: Framework, spec: ServerSpec, model: Model | None, cancel: Cancel) -> Reusable | None:
    with deadline(cancel, RECOGNITION_S) as limit:
        return find_reusable(framework, spec, model, limit)


@dataclass
class _Launch:
    framework: Framework
    spec: LaunchSpec
    home: Home
    cancel: Cancel
    limit: Cancel
    """Set by `cancel`, and by the spec's time-out."""
    narrate: Callable[[str], None]
    tried: Recipe | None = None
    """With the last command that was run."""

    def reuse(self, found: Reusable) -> Server:
        framework, spec = self.framework, self.spec
        self.narrate(f"Reusing the {framework.name} on port {framework.port}. Its settings are unknown.")
        quirks = found.adapter.quirks(spec) if found.adapter else Quirks()
        target = replace(found.target, model=found.loaded.id, quirks=quirks)
        terms = negotiate(target, self.limit, spec.thinking)
        if error := terms.answer.reply.error:
            raise SetupError(
                f"the one on port {framework.port} failed a warm-up: {hide(error, [target.key or ''])}. "
                "Stop it, and benchtest will start its own."
            )
        if found.adapter and not framework.names_template:
            found.adapter.check_template(Inspector(terms.target, self.limit), spec.model)
        note = "The server was already running, so its settings are unknown."
        recipe = recipes.observed(recipes.of_spec(spec), found.sighting, found.loaded, terms, note)
        if found.adapter:
            inspector = Inspector(terms.target, self.limit)
            recipe = recipes.reported(recipe, found.adapter.self_report("", inspector, spec))
        return Server(framework.name, terms.target, replace(recipe, reused=True), found.pids)

    def start(self) -> Server:
        port = self.framework.port or ports.any_free()
        try:
            return self._start_on(port)
        except PortTakenError:
            if not (self.framework.built_in or self.framework.uses("port")):
                raise
        other = ports.any_free()
        self.narrate(f"Port {port} is in use by something else, which is left alone. Using port {other}.")
        return self._start_on(other)

    def _start_on(self, port: int) -> Server:
        framework, spec = self.framework, self.spec
        command = command_for(framework, spec, port, self.home, self.limit)
        if self.limit.reason:
            raise StartError(self.limit.reason)
        if command.shared:
            port = command.shared.port
        elif not ports.is_free(port):
            raise PortTakenError(port)
        env = environment_for(framework, spec, command)
        secrets = secrets_in(command.argv, env)
        shown = replace(command, argv=hide_arguments(command.argv, secrets))
        log = ServerLog(spec.log_path, self.home.relative(spec.log_path), secrets)
        spec.on_log(log)
        log.heading(shlex.join(shown.argv))
        self.tried = recipes.of_started(framework, spec, shown, recipes.of_spec(spec, self.home))
        self.narrate(f"Starting {framework.name} on port {port}.")
        began = time.monotonic()
        process = self._spawn(command, env, port, log)
        try:
            target = replace(local_target(framework, port), model=command.model_id)
            waiter = Waiter(framework, spec, process, target, self.limit)
            target, seen = waiter.wait(began, log, recipes.of_spec(spec, self.home))
            version = seen.framework_version or framework.version(self.home, self.limit)
            recipe = recipes.of_started(framework, spec, shown, replace(seen, framework_version=version))
            workers = process.workers() if framework.built_in and framework.built_in.revives_worker else ()
            return Started(framework.name, target, recipe, process.pids, process, log, self.narrate, workers)
        except BaseException as error:
            process.stop()
            if type(error) is StartError and not self.cancel.is_set:
                raise StartError(
                    log.explain(str(error), _IF_HUNG if self.limit.is_set else _IF_FAILED)
                ) from None
            raise

    def _spawn(self, command: Command, env: dict[str, str], port: int, log: ServerLog) -> Process:
        if command.shared:
            return SharedService(command.argv, command.shared, env, log, self.cancel)
        return OwnProcess(
            command.argv,
            env,
            self.spec.state_dir if self.framework.built_in else None,
            port,
            log,
            self.spec.guard,
        )
