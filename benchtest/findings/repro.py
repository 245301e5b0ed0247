"""The fewest requests that show a finding, as files to attach to a bug report."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path

from benchtest.chat.protocols.base import without
from benchtest.chat.protocols.route import CHAT, PROTOCOLS
from benchtest.codec import Json
from benchtest.errors import InputError, NotFoundError
from benchtest.meter.trace import read_trace
from benchtest.records.findings import Finding, kind_named
from benchtest.records.run import Call, Cell

SCRIPT_NAME = "repro.sh"
WARNING = (
    "The requests hold the prompt's text, with any code, file names and tool results in it. "
    "Read them before you pass them on."
)
# It holds nothing of the session, so no text in a prompt can become a command.
_SCRIPT = """#!/bin/sh
# Sends the requests beside this script, in order, and prints each reply. See README.txt.
# WARNING
set -eu
url=${1:-${BASE_URL:-}}
model=${2:-${MODEL:-}}
if [ -z "$url" ]; then
  echo "Name the server: sh repro.sh http://127.0.0.1:PORT/v1 [MODEL]" >&2
  exit 2
fi
case $0 in */*) folder=${0%/*} ;; *) folder=. ;; esac

send() {
  printf '\\n== %s\\n' "$1"
  {
    IFS= read -r opening
    IFS= read -r rest
    [ -z "$model" ] || opening="{\\"model\\": \\"$model\\","
    printf '%s%s' "$opening" "$rest"
  } <"$folder/$1" | curl --silent --show-error --no-buffer --globoff --noproxy localhost,127.0.0.1 \\
    --header 'Content-Type: application/json' --header "Authorization: Bearer ${API_KEY:-none}" \\
    --header 'anthropic-version: 2023-06-01' --header "x-api-key: ${API_KEY:-none}" \\
    --write-out '\\n== HTTP %{http_code} in %{time_total} s\\n' --data-binary @- --url "${url%/}$2"
}

""".replace("WARNING", WARNING)
_CHANGE = re.compile(r"set (\w+) to (.+)|removed (\w+)")


def repro_files(cell: Cell, finding: Finding, trace: Path) -> dict[str, str]:
    """By name."""
    traced = {each.index: each for each in read_trace(trace) if each.index in finding.shown_by}
    calls = [call for index in finding.shown_by for call in cell.calls if call.index == index]
    if not calls or any(call.index not in traced for call in calls):
        raise NotFoundError(f"The trace of cell {cell.id} lacks that finding's calls. Run the cell again.")
    files, script = {}, _SCRIPT
    for number, call in enumerate(calls, 1):
        own = traced[call.index]
        protocol, request = (
            (CHAT, own.request) if call.translated else (PROTOCOLS[own.protocol], own.original)
        )
        body = _as_sent(request, cell)
        if kind_named(finding.kind).is_about_cache:
            # One whole reply is easier to read, and the last one's time is then all reading.
            limit = 1 if call is calls[-1] else max(1, call.output_tokens)
            body = {**without(body, *protocol.limit_keys), "stream": False, protocol.limit_keys[0]: limit}
        model, rest = body.pop("model"), body if body.get("stream") else without(body, "stream_options")
        # The model has the first line to itself, so that the script can name another.
        files[name := f"request-{number}.json"] = f'{{"model": {json.dumps(model)},\n{json.dumps(rest)[1:]}\n'
        script += f"send {name} {protocol.path}\n"
    return {"README.txt": _readme(cell, finding, calls), SCRIPT_NAME: script, **files}


def write_repro(folder: Path, files: dict[str, str]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8", errors="replace")
    (folder / SCRIPT_NAME).chmod(0o755)


def _as_sent(request: Json, cell: Cell) -> Json:
    """With the settings that the meter put on it, one of which may be the fault."""
    # Where the server's id for the model is a path, the agent was told `model`.
    told = request.get("model") or "model"
    body = {**request, "model": cell.model if told == "model" else told}
    for change in filter(None, map(_CHANGE.fullmatch, cell.recipe.request_changes)):
        if change[3] and change[3] != "model":
            body.pop(change[3], None)
        elif change[1]:
            with contextlib.suppress(ValueError):  # it is in words
                body[change[1]] = json.loads(change[2])
    return body


def _readme(cell: Cell, finding: Finding, calls: list[Call]) -> str:
    recipe, kind = cell.recipe, kind_named(finding.kind)
    seen = (
        f"  request-{number}.json  turn {call.index + 1}: {call.prompt_tokens} prompt tokens, "
        f"{'no count' if call.cached_tokens is None else call.cached_tokens} cached, {call.duration_s:.2f} s"
        for number, call in enumerate(calls, 1)
    )
    if kind.is_about_cache:
        sign = (
            "Start the server afresh first, as it may hold these prompts from an earlier try.\n"
            "The fault shows in the last reply: few cached tokens, and a time like that of a new prompt."
        )
    else:
        sign = "The fault shows in the reply. A model that samples may need several tries."
    lines = (
        finding.text,
        f"Kind: {finding.kind}. Cause: {finding.cause}.\n",
        f"{WARNING}\n",
        f"Server: {cell.framework} {recipe.framework_version or ''}".rstrip(),
        f"Model: {Path(cell.model).name} {recipe.quantisation or ''}".rstrip(),
        f"Context: {recipe.ctx_tokens or 'unknown'}",
        f"Agent: {cell.harness} {recipe.harness_version or ''}".rstrip(),
        "\nAs benchtest measured them:",
        *seen,
        "\nTo send them, with API_KEY set if the server needs one:\n",
        f"  sh {SCRIPT_NAME} http://127.0.0.1:PORT/v1 [MODEL]\n",
        sign,
    )
    return "\n".join(lines) + "\n"
