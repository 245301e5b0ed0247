"""Qwen Code."""

from benchtest.codec import Json
from benchtest.harnesses import stream_json
from benchtest.harnesses.driver import MODEL_ALIAS, AgentSpec, Driver, Launch
from benchtest.harnesses.narration import Narrator, json_events, token_counts
from benchtest.harnesses.programs import npm_version, old_node

MIN_NODE = (22,)
_FLAGS = "--auth-type openai --output-format stream-json --include-partial-messages --approval-mode yolo"
_BACKGROUND = ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill")  # each calls the model
# Each would drop a long prefill or reply after a few minutes, and ask again.
_TIMEOUTS = ("QWEN_CODE_API_TIMEOUT_MS", "QWEN_STREAM_IDLE_TIMEOUT_MS", "QWEN_STREAM_MAX_LIFETIME_MS")


def launch(spec: AgentSpec) -> Launch:
    settings = {
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "memory": dict.fromkeys(_BACKGROUND, False),
        "context": {"fileName": "no-context-file.md"},
        "model": {"generationConfig": {"contextWindowSize": _window(spec.ctx_tokens)}},
    }
    return Launch(
        tuple(_FLAGS.split()),
        env={
            **dict.fromkeys(_TIMEOUTS, str(spec.request_timeout_ms)),
            "QWEN_CODE_SUPPRESS_YOLO_WARNING": "1",  # it cannot see our sandbox
            "OPENAI_BASE_URL": spec.base_url,
            "OPENAI_API_KEY": "none",
            "OPENAI_MODEL": MODEL_ALIAS,
            "QWEN_CODE_MAX_OUTPUT_TOKENS": str(spec.max_tokens),
        },
        settings={"home/.qwen/settings.json": settings},
        prompt_on_stdin=True,
        # It takes variables from the nearest of these, and has no switch against that.
        hidden=tuple(folder / name for folder in spec.workspace.parents for name in (".env", ".qwen/.env")),
    )


def _window(ctx_tokens: int) -> int:
    """It compacts at 85% of up to 33,000 tokens, but 33,000 short of a larger context: in 40,960, always."""
    return 33_000 if 0 < ctx_tokens - 33_000 < 0.85 * 33_000 else ctx_tokens


def _on_event(event: Json, narrator: Narrator) -> None:
    stream_json.on_event(event, narrator)
    if event["type"] == "assistant" and (usage := event["message"]["usage"])["input_tokens"]:
        narrator.step(
            token_counts(usage["input_tokens"], usage.get("cache_read_input_tokens"), usage["output_tokens"])
        )


QWEN = Driver(
    id="qwen",
    name="Qwen Code",
    description="Alibaba's coding agent, with many tools and the longest prompt.",
    command="qwen",
    install="npm install -g @qwen-code/qwen-code",
    launch=launch,
    read=json_events(_on_event),
    version=npm_version,
    problem=lambda program: old_node(program, "Qwen Code", MIN_NODE),
    opening_tokens=16_300,
    folders=(".local/bin",),
)
