"""hart, the bundled agent. It runs like the others, and may read only its own source and the chat client."""

from __future__ import annotations

from benchtest import __version__
from benchtest.codec import Json
from benchtest.harnesses.driver import MODEL_ALIAS, Driver, Launch, Order
from benchtest.harnesses.story import Story, json_events, token_counts
from benchtest.home import PACKAGE_DIR

# Its clock starts after ours, by the time that Python takes to start.
MARGIN_S = 1
_SOURCE = PACKAGE_DIR.parent / "hart"


def launch(order: Order) -> Launch:
    options = {
        "--base-url": order.base_url,
        "--model": MODEL_ALIAS,
        "--prompt-file": order.prompt_file,
        "--workspace": order.workspace,
        "--state-dir": order.state_dir / "hart",
        "--context": order.ctx_tokens,
        "--max-tokens": order.max_tokens,
        "--deadline": max(1, round(order.timeout_s - MARGIN_S)),
    }
    return Launch(
        (str(_SOURCE / "hart.py"), *(f"{flag}={value}" for flag, value in options.items()), "--json"),
        readable=(_SOURCE, PACKAGE_DIR / "__init__.py", PACKAGE_DIR / "chat"),
    )


def _on_event(event: Json, story: Story) -> None:
    kind = event["type"]
    story.finished = kind == "done"
    if kind in ("thinking", "text"):
        story.say("chat" if kind == "text" else "thinking", event["text"])
    elif kind == "notice":
        story.say("info", event["text"])
    elif kind == "tool":
        story.tool(event["name"], event["target"])
        if not event["ok"]:
            story.tool_failed(event["name"])
    elif kind == "step":
        story.step(token_counts(event["prompt_tokens"], event.get("cached_tokens"), event["output_tokens"]))
    elif kind == "error":
        story.failed(event["message"])
    elif kind == "done":
        story.out_of_time = event["reason"] == "deadline"


HART = Driver(
    id="hart",
    name="hart",
    description="benchtest's own small agent: it plans, builds, checks its work and repairs it.",
    command=None,
    install="",
    launch=launch,
    read=json_events(_on_event),
    version=lambda _: __version__,
)
