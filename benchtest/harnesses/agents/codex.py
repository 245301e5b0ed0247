"""Codex, which speaks only OpenAI's Responses protocol. It has no setting for the output cap."""

import json
import re

from benchtest.codec import Json
from benchtest.harnesses.driver import MODEL_ALIAS, AgentSpec, Driver, Launch
from benchtest.harnesses.narration import Narrator, json_events, token_counts
from benchtest.harnesses.programs import npm_version

# Its own sandbox cannot start inside ours on a Mac, and on Linux needs a /tmp that it can write.
_ARGUMENTS = "exec --json --ephemeral --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -"
_TOOLS = {"command_execution": "shell", "file_change": "patch"}
# An unknown tool or bad arguments give no event, only a line of its log.
_REFUSED_CALL = re.compile(rb"\S+ +ERROR codex_core::tools::router: error=(.*)")


def launch(spec: AgentSpec) -> Launch:
    provider = {
        "name": "bench",
        "base_url": spec.base_url,
        "wire_api": "responses",
        "stream_idle_timeout_ms": spec.request_timeout_ms,
    }
    settings = {
        "model": MODEL_ALIAS,
        "model_provider": "bench",
        "model_context_window": spec.ctx_tokens,
        "project_doc_max_bytes": 0,  # AGENTS.md
        "allow_login_shell": False,  # whose profile would replace PATH
        "web_search": "disabled",
        **dict.fromkeys(("cli_auth_credentials_store", "mcp_oauth_credentials_store"), "file"),
        **dict.fromkeys(("check_for_update_on_startup", "analytics.enabled", "feedback.enabled"), False),
        **dict.fromkeys(("features.apps", "features.plugins"), False),  # they are fetched from OpenAI
        **{f"model_providers.bench.{key}": value for key, value in provider.items()},
    }
    toml = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return Launch(
        tuple(_ARGUMENTS.split()),
        env={"CODEX_HOME": str(spec.home / ".codex")},
        settings={"home/.codex/config.toml": toml},
        prompt_on_stdin=True,
    )


def _read(lines: bytes, narrator: Narrator) -> None:
    for line in lines.splitlines():
        if refusal := _REFUSED_CALL.match(line):
            narrator.tool("call", "")
            narrator.tool_failed("call", refusal[1].decode(errors="replace"))
        else:
            json_events(_on_event)(line, narrator)


def _on_event(event: Json, narrator: Narrator) -> None:
    kind = event["type"]
    narrator.finished = kind in ("turn.completed", "turn.failed")
    if kind in ("item.started", "item.completed"):
        _on_item(event["item"], kind == "item.completed", narrator)
    elif kind == "turn.completed":
        usage = event["usage"]
        counts = token_counts(usage["input_tokens"], usage.get("cached_input_tokens"), usage["output_tokens"])
        narrator.step(f"{counts}, over all its calls")
    elif kind == "error":
        narrator.say("info", event["message"])
    elif kind == "turn.failed":
        narrator.failed(event["error"]["message"])


def _on_item(item: Json, is_complete: bool, narrator: Narrator) -> None:
    kind = item["type"]
    if kind in ("agent_message", "reasoning") and is_complete:
        narrator.say("chat" if kind == "agent_message" else "thinking", item["text"])
    elif name := _TOOLS.get(kind):
        if not narrator.pending.pop(item["id"], None):
            narrator.tool(name, item.get("command") or item["changes"][0]["path"])
        if not is_complete:
            narrator.pending[item["id"]] = name
        elif item["status"] == "failed" or item.get("exit_code"):
            narrator.tool_failed(name, item.get("aggregated_output", ""))


CODEX = Driver(
    id="codex",
    name="Codex",
    description="OpenAI's coding agent. A local model does all its work through the shell.",
    command="codex",
    install="npm install -g @openai/codex",
    launch=launch,
    read=_read,
    tells_every_call=False,
    version=npm_version,
    opening_tokens=8000,
    folders=(".local/bin",),
)
