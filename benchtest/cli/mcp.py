"""`benchtest mcp`: a Model Context Protocol server on stdio, with one JSON-RPC message a line."""

from __future__ import annotations

import argparse
import json
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from benchtest import __version__
from benchtest.cli.mcp_tools import INSTRUCTIONS, TOOLS
from benchtest.codec import Json, ShapeError, decode, suggest
from benchtest.errors import InputError
from benchtest.files import MAX_FILE_BYTES, parse_json
from benchtest.home import Home
from benchtest.sharing.schema import schema_of
from benchtest.web.app import App

VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD, _INVALID_PARAMS, _INTERNAL = (
    -32700,
    -32600,
    -32601,
    -32602,
    -32603,
)
# So that `stop_run` is heard while other calls wait for the run.
_CALLS_AT_ONCE = 8


class _ProtocolError(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.answer = {"error": {"code": code, "message": message}}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(args: argparse.Namespace, home: Home) -> int:
    app, writing = App(home), threading.Lock()

    def serve(line: bytes) -> None:
        if answer := _answer(app, line):
            with writing:
                print(json.dumps({"jsonrpc": "2.0", **answer}), flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
        try:
            while line := sys.stdin.buffer.readline(MAX_FILE_BYTES):
                if line.strip():
                    pool.submit(serve, line)
        finally:
            app.close()  # a run is stopped, and can be resumed
    return 0


def _answer(app: App, line: bytes) -> Json | None:
    try:
        message = parse_json(line, "The message")
    except InputError as error:
        return {"id": None, **_ProtocolError(_PARSE_ERROR, str(error)).answer}
    if not isinstance(message, dict):
        return {"id": None, **_ProtocolError(_INVALID_REQUEST, "Send one JSON object a line.").answer}
    if not {"id", "method"} <= message.keys():  # a notification or a response
        return None
    try:
        return {"id": message["id"], "result": _result(app, message["method"], message.get("params") or {})}
    except _ProtocolError as error:
        return {"id": message["id"], **error.answer}
    except Exception as error:  # or the client would wait for ever
        return {"id": message["id"], **_ProtocolError(_INTERNAL, f"benchtest failed: {error!r}").answer}


def _result(app: App, method: object, params: object) -> Json:
    if not isinstance(params, dict):
        raise _ProtocolError(_INVALID_PARAMS, "params must be an object.")
    if method == "initialize":
        asked = params.get("protocolVersion")
        return {
            "protocolVersion": asked if asked in VERSIONS else VERSIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "benchtest", "version": __version__},
            "instructions": INSTRUCTIONS,
        }
    if method == "ping":
        return {}
    if method == "tools/list":
        return {"tools": [_listing(name) for name in TOOLS]}
    if method == "tools/call":
        return _call(app, str(params.get("name")), params.get("arguments") or {})
    raise _ProtocolError(_NO_METHOD, f"There is no method {method}.")


def _listing(name: str) -> Json:
    schema = schema_of(TOOLS[name])
    hints = {"readOnlyHint": not name.startswith(("start", "stop", "resume")), "destructiveHint": False}
    return {
        "name": name,
        "description": schema.pop("description"),
        "inputSchema": schema,
        "annotations": hints,
    }


def _call(app: App, name: str, arguments: object) -> Json:
    if name not in TOOLS:
        raise _ProtocolError(_INVALID_PARAMS, f'There is no tool "{name}". {suggest(name, TOOLS)}')
    try:
        text, is_error = "\n".join(decode(TOOLS[name], arguments).lines(app)), False
    except (InputError, ShapeError, OSError) as error:
        text, is_error = str(error), True
    # A reply that was cut inside an emoji leaves half of a surrogate pair, which clients refuse.
    return {
        "content": [{"type": "text", "text": text.encode(errors="replace").decode()}],
        "isError": is_error,
    }
