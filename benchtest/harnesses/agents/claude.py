"""Claude Code, which speaks Anthropic's Messages protocol."""

from benchtest.codec import Json
from benchtest.harnesses import stream_json
from benchtest.harnesses.driver import MODEL_ALIAS, AgentSpec, Driver, Launch
from benchtest.harnesses.narration import Narrator, json_events, token_counts
from benchtest.harnesses.programs import npm_version

OPENING_TOKENS = 11_200
# It refuses to skip its permissions as root. With these it may edit and run commands, but not fetch.
_FLAGS = """
    --print --output-format stream-json --verbose --include-partial-messages --no-session-persistence
    --setting-sources user --strict-mcp-config --permission-mode acceptEdits --allowedTools Bash
"""
_DISABLED = """
    DISABLE_AUTOUPDATER DISABLE_TELEMETRY DISABLE_ERROR_REPORTING CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC
    CLAUDE_CODE_DISABLE_CLAUDE_MDS CLAUDE_CODE_DISABLE_AUTO_MEMORY
"""
# Each would drop a long prefill after a few minutes, and send it again.
_WATCHDOGS = ("API_FORCE_IDLE_TIMEOUT", "CLAUDE_ENABLE_STREAM_WATCHDOG", "CLAUDE_ENABLE_BYTE_WATCHDOG")


def launch(spec: AgentSpec) -> Launch:
    return Launch(
        ("--model", MODEL_ALIAS, *_FLAGS.split()),
        env={
            **dict.fromkeys(_DISABLED.split(), "1"),
            **dict.fromkeys(_WATCHDOGS, "0"),
            "ANTHROPIC_BASE_URL": spec.origin,
            "ANTHROPIC_API_KEY": "none",
            "API_TIMEOUT_MS": str(spec.request_timeout_ms),
            "CLAUDE_CONFIG_DIR": str(spec.home / ".claude"),  # on a Mac, it also names the keychain's entry
            "CLAUDE_CODE_TMPDIR": str(spec.state_dir / "tmp"),
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(spec.ctx_tokens),
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(spec.max_tokens),
            "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # a line for Anthropic's billing, at the top of the prompt
            **_compaction(spec),
        },
        prompt_on_stdin=True,
    )


def _compaction(spec: AgentSpec) -> dict[str, str]:
    """Its margins suit large contexts. In 32,768 it would compact before every step, or refuse to go on."""
    compacts_at = spec.ctx_tokens - min(spec.max_tokens, 20_000) - 13_000
    if compacts_at >= 2 * OPENING_TOKENS:
        return {}
    return {"DISABLE_AUTO_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": str(spec.ctx_tokens)}


def _on_event(event: Json, narrator: Narrator) -> None:
    stream_json.on_event(event, narrator)
    piece = event.get("event", {})
    if piece.get("type") == "message_start":
        narrator.pending["usage"] = piece["message"]["usage"]
    elif piece.get("type") == "message_delta":
        usage = narrator.pending.pop("usage", {}) | {key: n for key, n in piece["usage"].items() if n}
        cached = usage.get("cache_read_input_tokens") or 0
        prompt = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
        counts = token_counts(prompt, cached, usage.get("output_tokens"))
        narrator.step(counts, truncated=piece["delta"]["stop_reason"] == "max_tokens")


CLAUDE = Driver(
    id="claude",
    name="Claude Code",
    description="Anthropic's coding agent, with many tools and a long prompt.",
    command="claude",
    install="npm install -g @anthropic-ai/claude-code",
    launch=launch,
    read=json_events(_on_event),
    version=npm_version,
    opening_tokens=OPENING_TOKENS,
    folders=(".local/bin", ".claude/local/node_modules/.bin"),
)
