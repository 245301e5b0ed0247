"""The events that Claude Code and Qwen Code both print with `--output-format stream-json`."""

from benchtest.codec import Json
from benchtest.harnesses.narration import Narrator, target_of


def on_event(event: Json, narrator: Narrator) -> None:
    kind = event["type"]
    narrator.finished = kind == "result"
    if kind == "stream_event":
        _on_piece(event["event"].get("delta", {}), narrator)
    elif kind in ("assistant", "user"):
        for block in event["message"]["content"]:
            _on_block(block, narrator)
    elif kind == "system" and event["subtype"] in ("api_retry", "retry"):
        narrator.say("info", "The agent tries again.")
    elif kind == "system" and event["subtype"] == "compact_boundary":
        narrator.say("info", "The agent has compacted its conversation.")
    elif kind == "result" and event["is_error"]:  # Claude Code's subtype is "success" even then
        narrator.failed(event.get("result") or event.get("error", {}).get("message") or event["subtype"])


def _on_piece(delta: Json, narrator: Narrator) -> None:
    if delta.get("type") == "text_delta":
        narrator.stream("chat", delta["text"])
    elif delta.get("type") == "thinking_delta":
        narrator.stream("thinking", delta["thinking"])
    else:
        narrator.flush()


def _on_block(block: Json, narrator: Narrator) -> None:
    if block["type"] == "tool_use":
        narrator.pending[block["id"]] = block["name"]
        narrator.tool(block["name"], target_of(block.get("input")))
    elif block["type"] == "tool_result":
        name, said = narrator.pending.pop(block["tool_use_id"]), block.get("content") or ""
        if block.get("is_error"):
            narrator.tool_failed(name, said if isinstance(said, str) else said[0].get("text", ""))
