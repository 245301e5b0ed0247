"""opencode. Versions 1 and 2 share a command name and most of their events, but not their settings."""

from __future__ import annotations

from benchtest.codec import Json
from benchtest.harnesses.driver import MODEL_ALIAS, Driver, Launch, Order
from benchtest.harnesses.programs import npm_version, numbers
from benchtest.harnesses.story import Story, json_events, target_of, token_counts

SHELL_TIMEOUT_S = 120  # opencode's own default, lowered where the cell's cap is short
_MODEL = f"bench/{MODEL_ALIAS}"
_DISABLED = """
    AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS PROJECT_CONFIG CLAUDE_CODE EXTERNAL_SKILLS
    FREE_MODELS
"""


def launch(order: Order) -> Launch:
    is_second = numbers(order.version) >= (2,)
    # Without a title it asks the model for one. Without --standalone, version 2 joins a shared service.
    arguments = ("run", "--format", "json", "--thinking", "--title", "bench", "--auto", "--model", _MODEL)
    return Launch(
        (*arguments, "--standalone" if is_second else "--pure"),
        env={
            **{f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED.split()},
            "OPENCODE_CONFIG": str(order.state_dir / "opencode.json"),
            "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX": str(order.max_tokens),
            "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": str(
                round(min(SHELL_TIMEOUT_S, order.timeout_s / 2) * 1000)
            ),
            "npm_config_offline": "true",  # or a fresh home asks npm for its plugin package
        },
        settings={"opencode.json": _second_settings(order) if is_second else _first_settings(order)},
        prompt_on_stdin=True,  # it adds quotes and backslashes to a prompt in its arguments
    )


def _connection(order: Order) -> Json:
    no_timeouts = dict.fromkeys(("timeout", "headerTimeout", "chunkTimeout"), False)
    return {"baseURL": order.base_url, "apiKey": "none", **no_timeouts}


def _limit(order: Order) -> Json:
    return {"context": order.ctx_tokens, "output": order.max_tokens}


def _first_settings(order: Order) -> Json:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": _connection(order),
        "models": {MODEL_ALIAS: {"tool_call": True, "limit": _limit(order)}},
    }
    denied = ("external_directory", "webfetch", "websearch", "question", "task", "skill")
    return {
        "model": _MODEL,
        "enabled_providers": ["bench"],
        "provider": {"bench": provider},
        "share": "disabled",
        **dict.fromkeys(("autoupdate", "snapshot", "lsp", "formatter"), False),
        "agent": {"title": {"disable": True}},
        "permission": {"*": "allow", **dict.fromkeys(denied, "deny")},
    }


def _second_settings(order: Order) -> Json:
    provider = {
        "package": "@opencode/ai/providers/openai-compatible",
        "settings": _connection(order),
        "models": {MODEL_ALIAS: {"limit": _limit(order), "compatibility": {"maxTokensField": "max_tokens"}}},
    }
    effects = {"*": "deny", **dict.fromkeys(("read", "edit", "shell", "glob", "grep"), "allow")}
    return {
        "model": _MODEL,
        "snapshots": False,
        # Left on, these look for model servers on their usual ports.
        "plugins": [f"-opencode.provider.{name}" for name in ("ollama", "lmstudio", "vllm", "opencode")],
        "providers": {"bench": provider},
        "permissions": [{"action": name, "resource": "*", "effect": to} for name, to in effects.items()],
    }


def _on_event(event: Json, story: Story) -> None:
    kind, part = event["type"], event.get("part", {})
    story.finished = kind == "step_finish" and part["reason"] == "stop"  # there is no closing event
    if kind in ("reasoning", "text") and not part.get("synthetic"):
        story.say("chat" if kind == "text" else "thinking", part["text"])
    elif kind == "tool_use":
        _on_tool(part["tool"], part["state"], story)
    elif kind == "step_finish":
        tokens, cached = part["tokens"], part["tokens"]["cache"]["read"]
        counts = token_counts(tokens["input"] + cached, cached, tokens["output"] + tokens["reasoning"])
        story.step(counts, truncated=part["reason"] == "length")
    elif kind == "error":
        error = event["error"]
        story.failed(error.get("message") or error.get("data", {}).get("message") or error["name"])


def _on_tool(name: str, state: Json, story: Story) -> None:
    """opencode calls an unknown tool or a failed command "completed". For other agents they fail."""
    story.tool(name, target_of(state.get("input")))
    metadata: Json = state.get("metadata") or {}
    status = metadata.get("metadata", metadata).get("exit")  # version 2 nests it
    if state["status"] == "error" or name == "invalid" or status:
        story.tool_failed(name, str(state.get("error") or state.get("output") or f"exit status {status}"))


OPENCODE = Driver(
    id="opencode",
    name="opencode",
    description="A full coding agent with many tools and a long prompt. Versions 1 and 2 both work.",
    command="opencode",
    install="npm install -g @opencode/cli",
    launch=launch,
    read=json_events(_on_event),
    version=npm_version,
)
