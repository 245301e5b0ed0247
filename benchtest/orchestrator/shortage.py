"""The record of a cell whose server was ended for want of memory."""

from collections.abc import Sequence
from dataclasses import replace

from benchtest.machine.guard import Shortage
from benchtest.orchestrator.planning.inventory import Inventory
from benchtest.orchestrator.planning.memory import smaller_contexts
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.records.run import Call, Cell
from benchtest.tasks.prose import CHARS_PER_TOKEN
from benchtest.units import size


def out_of_memory(cell: Cell, shortage: Shortage, scheduled: ScheduledCell, inventory: Inventory) -> Cell:
    when = "while it loaded the model" if cell.failure == "start" else "during the cell"
    if (room := shortage.at_stop) is None:
        event = f"the system ended the server {when}, as it outgrew {size(shortage.at_start.total_bytes)}"
    else:
        left = (
            "the machine was swapping hard" if room.is_critical else f"{size(room.available_bytes)} was left"
        )
        event = (
            f"benchtest stopped the server {when}, when it held {size(shortage.held_bytes)} "
            f"of {size(room.total_bytes)} and {left}"
        )
    contexts = smaller_contexts(scheduled, inventory, shortage.at_start.available_bytes)
    advice = _advice(contexts, _tokens_held(cell.calls))
    return replace(cell, failure="memory", error=f"out of memory: {event}. {advice}")


def _advice(contexts: Sequence[int], held_tokens: int) -> str:
    """`contexts` are those that the model's files allow, largest first."""
    if not contexts:
        return "No shorter context would fit. Choose a smaller model, or close other apps."
    if proved := next((tokens for tokens in contexts if tokens <= held_tokens), None):
        return (
            f"It had got through about {held_tokens:,} tokens, so a context of {proved:,} should fit: "
            f"set that context (--ctx {proved}), or close other apps."
        )
    return (
        f"Unless it leaks, a context of {contexts[0]:,} tokens may fit: set that (--ctx {contexts[0]}), "
        "choose a smaller model, or close other apps."
    )


def _tokens_held(calls: Sequence[Call]) -> int:
    """The longest sequence that the server was seen to hold. A prompt that got no reply proves nothing."""
    lengths = (
        (call.prompt_tokens or int(call.request_chars / CHARS_PER_TOKEN)) + call.output_tokens
        for call in calls
        if call.output_tokens
    )
    return max(lengths, default=0)
