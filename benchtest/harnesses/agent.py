"""The one runner of every coding agent: prepare, confine, narrate, collect."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

from benchtest.chat.reply import is_overflow
from benchtest.config import HarnessConfig
from benchtest.errors import InputError
from benchtest.files import write_atomic
from benchtest.harnesses import workspace
from benchtest.harnesses.agents.command import with_own_settings
from benchtest.harnesses.base import Assignment
from benchtest.harnesses.collect import collect
from benchtest.harnesses.driver import AgentSpec, Driver, Launch
from benchtest.harnesses.narration import Narrator
from benchtest.harnesses.output import Output
from benchtest.harnesses.programs import Program, find_program
from benchtest.machine.child import Stream
from benchtest.machine.facts import Install
from benchtest.machine.sandbox import macos
from benchtest.machine.sandbox.confinement import choose_method
from benchtest.machine.sandbox.limits import SandboxLimits
from benchtest.machine.sandbox.policy import SandboxPolicy, path_rules, real
from benchtest.machine.sandbox.process import Ending, Method, bare_environment, confine, python
from benchtest.models.fit import DEFAULT_CTX_TOKENS
from benchtest.tasks.base import Delivery, Environment

LOG_NAME = "agent.log"
# Far above real use: opencode, the largest, takes 0.6 GiB of memory and a few MiB of disk.
LIMITS = SandboxLimits(
    file_bytes=256 * 2**20,
    disk_bytes=2**30,
    files=20_000,
    processes=256,
    memory_bytes=4 * 2**30,
    check_every_s=1,
)
# How long an agent that has finished may take to exit. opencode needs up to a second.
LINGER_S = 5


class Agent:
    runs_commands = True

    def __init__(self, driver: Driver, own: HarnessConfig) -> None:
        self._driver, self._own = driver, own
        self.id, self.name, self.description = driver.id, driver.name, driver.description
        self.opening_tokens = driver.opening_tokens

    @functools.cached_property
    def _program(self) -> Program | None:
        """Kept from the probe for the cells, because asking a version manager is slow."""
        command = str(python()) if self._driver.command is None else self._driver.command
        usual = (os.environ.get("PATH", ""), *(str(Path.home() / name) for name in self._driver.folders))
        return find_program(command, self._own.env.get("PATH", os.pathsep.join(usual)))

    def probe(self) -> Install:
        driver = self._driver
        self.__dict__.pop("_program", None)
        if not driver.command and driver.command is not None:
            return Install(False, problem=f"harnesses.{self.id} has no cmd", fix=driver.install)
        if (program := self._program) is None:
            return Install(False, problem=f"{driver.command} is not installed", fix=driver.install)
        if problem := driver.problem(program):
            return Install(False, str(program.path), problem=problem, fix=driver.install)
        return Install(True, str(program.path), driver.version(program))

    def run(self, assignment: Assignment, install: Install) -> Delivery:
        if self._program is None:
            raise InputError(f"{self.name} is not installed. To fix it: {self._driver.install}")
        context = assignment.context
        method = choose_method(context.home, context.settings.allow_unconfined)
        spec = _spec(assignment, self._program, install)
        launch = with_own_settings(self._driver.launch(spec), self._own, spec)
        narrator = Narrator(assignment.narrate, spec.workspace)
        output = Output(lambda lines: self._driver.read(lines, narrator))
        try:
            workspace.prepare(spec.workspace, assignment.job)
            _prepare_state(spec, launch)
            ending = self._drive(assignment, spec, launch, method, narrator, output)
        finally:
            workspace.empty(spec.state_dir)  # first, so that a full disk has room for the results
            _write_settings(spec.state_dir, launch)
        log = output.finish()
        narrator.flush()
        try:
            made = collect(spec.workspace, assignment.job, context.cell_dir)
        finally:
            workspace.empty(spec.workspace)
        write_atomic(context.cell_dir / LOG_NAME, log)
        halted = ending.breach and f"{self.name} was stopped because it {ending.breach}"
        for warning in filter(None, (halted, made.left_out)):
            assignment.narrate("warning", warning)
        ended = halted or narrator.error or self._exit_words(ending, narrator) or made.left_out
        return Delivery(
            artifact=made.artifact,
            files=made.files,
            truncated=narrator.truncated,
            tool_calls=narrator.tool_calls if self._driver.tells_every_call else None,
            failed_tool_calls=narrator.failed_tool_calls,
            last_words="; ".join(filter(None, (ended, narrator.tool_failures))) or None,
            confinement=method or "none",
            halted=halted,
            out_of_time=narrator.out_of_time,
            out_of_context=is_overflow(narrator.error or ""),
        )

    def _drive(
        self,
        assignment: Assignment,
        spec: AgentSpec,
        launch: Launch,
        method: Method | None,
        narrator: Narrator,
        output: Output,
    ) -> Ending:
        cancel = assignment.context.cancel
        busy_at = time.monotonic()

        def should_stop() -> bool:
            nonlocal busy_at
            is_busy = not narrator.finished or assignment.meter_busy()
            busy_at = time.monotonic() if is_busy else max(busy_at, output.last_at)
            return cancel.is_set or time.monotonic() - busy_at > LINGER_S

        checkout = assignment.job.checkout
        project, limits = (checkout.environment, checkout.limits) if checkout else (Environment(), LIMITS)
        policy = _policy(assignment, spec, launch, self._own, project)
        search_path = os.pathsep.join((str(spec.tools_dir), *project.search_path, spec.program.search_path))
        env = {**bare_environment(spec.home, policy.scratch, search_path), **project.variables, **launch.env}
        argv = (*spec.program.argv, *launch.arguments)
        with contextlib.ExitStack() as stack:
            stdin: Stream = subprocess.DEVNULL
            if launch.prompt_on_stdin:
                stdin = stack.enter_context(spec.prompt_file.open("rb"))
            confined = stack.enter_context(
                confine(argv, method, policy, limits, env=env, cwd=spec.workspace, stdin=stdin)
            )
            assignment.start_clock()
            ending = confined.run(output.feed, should_stop)
            lingered = ending == Ending(None) and not cancel.is_set
            assignment.stop_clock(time.monotonic() - busy_at if lingered else 0)
        if lingered:
            narrator.say(
                "warning", f"{self.name} had finished but did not exit, so it was ended after {LINGER_S} s."
            )
        return ending

    def _exit_words(self, ending: Ending, narrator: Narrator) -> str | None:
        if not ending.status:
            return None
        words = f"{self.name} exited with status {ending.status}"
        return f"{words}: {narrator.last_printed}" if narrator.last_printed else words


def _spec(assignment: Assignment, program: Program, install: Install) -> AgentSpec:
    context, state_dir = assignment.context, real(assignment.state_dir)
    assumed_tokens = max(context.settings.ctx_tokens or DEFAULT_CTX_TOKENS, 2 * context.max_tokens)
    return AgentSpec(
        program=program,
        version=install.version,
        base_url=assignment.meter.base_url,
        model=assignment.meter.model,
        ctx_tokens=context.ctx_tokens or assumed_tokens,  # an endpoint may not say
        max_tokens=context.max_tokens,
        timeout_s=assignment.timeout_s,
        workspace=real(assignment.job.checkout.root if assignment.job.checkout else context.work_dir),
        state_dir=state_dir,
        prompt=workspace.prompt(assignment.job).encode(errors="replace").decode(),
        prompt_file=state_dir / "prompt.txt",
        text_inputs=tuple(name for name, data in assignment.job.inputs.items() if b"\0" not in data),
    )


def _policy(
    assignment: Assignment, spec: AgentSpec, launch: Launch, own: HarnessConfig, project: Environment
) -> SandboxPolicy:
    words = [word for word in launch.arguments if spec.prompt not in word]  # a prompt's paths open nothing
    words = [word.rpartition("=")[2] if word.startswith("-") else word for word in words]
    words += [part for name, value in own.env.items() if name != "PATH" for part in value.split(os.pathsep)]
    words += map(str, project.programs)
    context, for_a_mac = assignment.context, macos.prepare(spec.tools_dir, spec.workspace)
    rules = path_rules(
        context.home,
        write=(spec.workspace, spec.state_dir),
        named=(python(), *spec.program.files, *(Path(word) for word in words if word.startswith("/"))),
        read=(
            *launch.readable,
            *for_a_mac,
            *project.readable,
            *(Path(path).expanduser() for path in own.readable),
        ),
        hide=(*assignment.hidden, *project.hidden, *filter(os.path.isfile, launch.hidden)),
    )
    ports = urlsplit(spec.base_url).port, context.config.port
    return SandboxPolicy(rules, spec.state_dir / "tmp", *ports, listens=launch.listens or own.listens)


def _prepare_state(spec: AgentSpec, launch: Launch) -> None:
    for name in ("home", "tmp"):
        (spec.state_dir / name).mkdir(parents=True, exist_ok=True)
    spec.prompt_file.write_bytes(spec.prompt.encode())
    _write_settings(spec.state_dir, launch)


def _write_settings(state_dir: Path, launch: Launch) -> None:
    for name, value in launch.settings.items():
        (state_dir / name).parent.mkdir(parents=True, exist_ok=True)
        text = value if isinstance(value, str) else json.dumps(value, indent=2) + "\n"
        (state_dir / name).write_text(text, "utf-8", "replace")
