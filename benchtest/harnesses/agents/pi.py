"""pi, in its JSON mode. It exits 0 after any failure of the server."""

from benchtest.codec import Json
from benchtest.harnesses.driver import MODEL_ALIAS, AgentSpec, Driver, Launch
from benchtest.harnesses.narration import Narrator, json_events, target_of, token_counts
from benchtest.harnesses.programs import Program, npm_version, numbers, old_node

MIN_NODE = (22, 19)  # "engines" of pi 1.x, which crashes on Node 20
# pi shortens each reply to leave this much of the context free, down to one token: CONTEXT_SAFETY_TOKENS in
# its simple-options.js. So it is told of that much more, and to reserve that much more before compacting.
MARGIN_TOKENS = 4096
_FLAGS = "--no-session --no-context-files --no-extensions --no-skills --no-prompt-templates --no-themes"


def launch(spec: AgentSpec) -> Launch:
    arguments = ["--mode", "json", "--provider", "bench", "--model", MODEL_ALIAS, *_FLAGS.split()]
    if numbers(spec.version)[:1] != (0,):
        arguments.append("--no-approve")  # ignore settings that the model writes into the workspace
    return Launch(
        tuple(arguments),
        env={
            "PI_CODING_AGENT_DIR": str(spec.state_dir / "pi"),
            "PI_OFFLINE": "1",
            "PI_SKIP_VERSION_CHECK": "1",
            "PI_TELEMETRY": "0",
        },
        settings={"pi/models.json": _models(spec), "pi/settings.json": _settings(spec)},
        prompt_on_stdin=True,
    )


def _models(spec: AgentSpec) -> Json:
    provider = {
        "baseUrl": spec.base_url,
        "api": "openai-completions",
        "apiKey": "none",
        "compat": {
            "supportsDeveloperRole": False,
            "supportsStore": False,
            "supportsReasoningEffort": False,
            "maxTokensField": "max_tokens",
        },
        "models": [
            {
                "id": MODEL_ALIAS,
                "contextWindow": spec.ctx_tokens + MARGIN_TOKENS,
                "maxTokens": spec.max_tokens,
            }
        ],
    }
    return {"providers": {"bench": provider}}


def _settings(spec: AgentSpec) -> Json:
    # pi's own 16,384 and 20,000 suit large contexts. In 32,768 they would compact after every step.
    quarter = spec.ctx_tokens // 4
    return {
        "httpIdleTimeoutMs": 0,
        "retry": {"provider": {"timeoutMs": spec.request_timeout_ms}},
        "compaction": {
            "reserveTokens": min(quarter, 16384) + MARGIN_TOKENS,
            "keepRecentTokens": min(quarter, 20000),
        },
        "cacheWarming": "off",
        "enableInstallTelemetry": False,
    }


def _on_event(event: Json, narrator: Narrator) -> None:
    kind = event["type"]
    narrator.finished = kind == "agent_settled"
    if kind == "message_update":
        update = event["assistantMessageEvent"]
        if update["type"] in ("thinking_delta", "text_delta"):
            narrator.stream("chat" if update["type"] == "text_delta" else "thinking", update["delta"])
        else:
            narrator.flush()
    elif kind == "message_end" and event["message"]["role"] == "assistant":
        _on_reply(event["message"], narrator)
    elif kind == "tool_execution_start":
        narrator.tool(event["toolName"], target_of(event.get("args")))
    elif kind == "tool_execution_end" and event["isError"]:
        narrator.tool_failed(
            event["toolName"], " ".join(p.get("text", "") for p in event["result"]["content"])
        )
    elif kind == "auto_retry_start":
        narrator.say("info", f"pi tries again in {event['delayMs'] / 1000:g} s.")
    elif kind == "compaction_start":
        narrator.say("info", "pi is compacting its conversation.")


def _on_reply(message: Json, narrator: Narrator) -> None:
    if message["stopReason"] in ("error", "aborted"):
        narrator.failed(message.get("errorMessage") or message["stopReason"])
    else:
        usage = message["usage"]
        counts = token_counts(usage["input"] + usage["cacheRead"], usage["cacheRead"], usage["output"])
        narrator.step(counts, truncated=message["stopReason"] == "length")


def _problem(program: Program) -> str | None:
    return None if numbers(npm_version(program))[:1] == (0,) else old_node(program, "pi", MIN_NODE)


PI = Driver(
    id="pi",
    name="pi",
    description="A minimal coding agent with four tools and a short prompt.",
    command="pi",
    install="npm install -g @earendil-works/pi-coding-agent",
    launch=launch,
    read=json_events(_on_event),
    version=npm_version,
    problem=_problem,
)
