"""`doctor --deep`: each probe, server and agent, and the browser, tried through a real run."""

import contextlib
import json
import os
import re
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from benchtest import units
from benchtest.codec import Json
from benchtest.config import load_config
from benchtest.errors import InputError
from benchtest.frameworks.registry import discover, frameworks
from benchtest.home import Home
from benchtest.machine.probes import this_system
from benchtest.orchestrator.bench import Bench
from benchtest.records.plan import Endpoint, FrameworkEntry, Plan, Settings
from benchtest.records.run import Cell
from benchtest.store import run_files
from benchtest.tools.doctor import ProgramReport, Report

_CAP_S = 120
_PAGE = (
    '<!DOCTYPE html><html><head><title>Hello</title></head><body><h1 id="title">Hello, world</h1>'
    '<button onclick="document.body.firstChild.textContent=`Clicked`">Press</button></body></html>'
)
# Through a temporary file, since that is what a sandbox most often breaks.
_COMMAND = f"""file=$(mktemp) && echo '{_PAGE}' > "$file" && cat "$file" > index.html"""
_SHELL = re.compile("bash|shell|run|exec|command|terminal", re.IGNORECASE)  # other tools take a command too


@dataclass(frozen=True)
class Trial:
    name: str
    passed: bool | None
    """None where it could not be tried, or where this system has no such thing."""
    found: str


def trials(home: Home, report: Report, say: Callable[[str], None]) -> Iterator[Trial]:
    yield from _probes()
    sandbox = report.confinement
    yield Trial("Sandbox", bool(sandbox.method), sandbox.method or f"{sandbox.problem}. Fix: {sandbox.fix}")
    agents = [agent for agent in report.harnesses if agent.found and agent.id != "rawplus"]
    with _scripted_model() as url, tempfile.TemporaryDirectory(dir=home.work) as folder:
        scratch = Home(Path(folder))  # so that nothing scripted can ever be left in the history
        if home.config.exists():
            scratch.config.symlink_to(home.config)
        for agent in agents:
            name = "Browser" if agent.id == "raw" else agent.name
            say(f"Trying {name}")
            plan = Plan(
                endpoints=(Endpoint(url),), harnesses=(agent.id,), settings=Settings(cell_timeout_s=_CAP_S)
            )
            yield _tried(name, scratch, plan, _browser if agent.id == "raw" else _agent)
    for server in report.frameworks:
        if server.found:
            say(f"Trying {server.name}")
            yield _server(home, server)


def _probes() -> Iterator[Trial]:
    system, pid = this_system(), os.getpid()
    with socket.create_server(("127.0.0.1", 0)) as own:
        needed = {
            "chip": system.chip(),
            "free memory": system.memory().available_bytes,
            "the memory guard's reading": system.headroom(pid),
            "a process's memory and time": system.usage(pid),
            "the processor's load": system.busy_s(),
            "swapping": system.swapped_out_bytes(),
            "command lines": pid in system.command_lines() or None,
            "a port's listener": pid in system.listener_pids(own.getsockname()[1]) or None,
        }
    optional = {
        "power source": system.power(),
        "low-power mode": system.low_power(),
        "heat": system.thermal(),
    }
    for name, value in (needed | optional).items():
        passed = True if value is not None else False if name in needed else None
        yield Trial(f"Probe: {name}", passed, "unknown" if value is None else str(value))


def _server(home: Home, server: ProgramReport) -> Trial:
    config = load_config(home)
    framework = frameworks(config)[server.id]
    # A start_cmd may serve anything, so it gets the model that config.json names, if any.
    models = [m for m in discover(home, config) if framework.built_in and not framework.cannot_serve(m)]
    if framework.built_in and not models:
        return Trial(server.name, None, "there is no model that it can serve")
    smallest = tuple(model.id for model in sorted(models, key=lambda model: model.size_bytes)[:1])
    settings = Settings(ctx_tokens=2048, max_tokens=16, cell_timeout_s=_CAP_S)
    return _tried(server.name, home, Plan((FrameworkEntry(server.id, smallest),), settings=settings), _served)


def _tried(name: str, home: Home, plan: Plan, judge: Callable[[Cell], tuple[bool, str]]) -> Trial:
    with contextlib.ExitStack() as stack:
        bench = Bench(home)
        try:
            run_id = bench.start(plan)
        except InputError as error:
            return Trial(name, False, str(error))
        stack.callback(run_files.delete_run, home, run_id)
        stack.callback(bench.close)
        bench.wait()
        run = run_files.load_run(home, run_id)
    return Trial(name, *judge(run.cells[-1])) if run.cells else Trial(name, False, run.error or "no cell ran")


def _browser(cell: Cell) -> tuple[bool, str]:
    if cell.works is None:
        return False, getattr(cell.detail, "not_checked", None) or cell.error or "nothing was checked"
    has_picture = bool(getattr(cell.detail, "screenshot", None))
    found = f"a sound page passed {cell.works.passed} of {cell.works.total} checks"
    return cell.works.passed == cell.works.total and has_picture, found + ", with no screenshot" * (
        not has_picture
    )


def _agent(cell: Cell) -> tuple[bool, str]:
    if cell.status != "done":
        return False, cell.error or cell.status
    return (
        True,
        f"{cell.recipe.harness_version or 'it'} delivered a page, confined by {cell.recipe.confinement}",
    )


def _served(cell: Cell) -> tuple[bool, str]:
    """So few tokens make no page, which is no fault of the server's."""
    if not cell.output_tokens or cell.failure in ("start", "server", "setup", "memory", "benchtest"):
        return False, cell.error or "it wrote nothing"
    recipe = cell.recipe
    facts = [
        f"{recipe.framework_version or 'it'} served {cell.model} at {units.rate(cell.tgs)} tok/s",
        f"in {units.size(cell.peak_memory_bytes)}",
        *(f"{key.replace('_', ' ')} {value}" for key, value in recipe.reported.items()),
        *(f"but it {handicap.cause}. {handicap.fix}" for handicap in recipe.handicaps),
    ]
    return True, ", ".join(facts)


class _ScriptedModel(BaseHTTPRequestHandler):
    """It has the page written by an agent's shell if there is one, and otherwise gives it as text."""

    def log_message(self, format: str, *args: object) -> None:
        """The trial's row is the only record."""

    def do_GET(self) -> None:
        self._send("application/json", json.dumps({"data": [{"id": "scripted"}]}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/chat/completions"):  # so the meter translates the other protocols
            self.send_error(404)
            return
        delta = _next_step(request)
        choice = {
            "index": 0,
            "delta": delta,
            "finish_reason": "tool_calls" if "tool_calls" in delta else "stop",
        }
        self._send("text/event-stream", f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n")

    def _send(self, media_type: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(body.encode())


def _next_step(request: Json) -> Json:
    if any(message["role"] == "tool" for message in request["messages"]):
        return {"content": "Done."}
    for tool in (tool["function"] for tool in request.get("tools", ())):
        properties = tool.get("parameters", {}).get("properties", {})
        if properties.keys() & {"command", "cmd"} and _SHELL.search(tool["name"]):
            known = {"command": _COMMAND, "cmd": _COMMAND, "description": "Write"}
            arguments = {name: value for name, value in known.items() if name in properties}
            function = {"name": tool["name"], "arguments": json.dumps(arguments)}
            return {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}
    return {"content": f"index.html\n```html\n{_PAGE}\n```\n"}


@contextlib.contextmanager
def _scripted_model() -> Iterator[str]:
    with ThreadingTCPServer(("127.0.0.1", 0), _ScriptedModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/v1"
        finally:
            server.shutdown()
