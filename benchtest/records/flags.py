"""Every flag that a cell can carry, with its cause, its next step and what it does to a ranking."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from benchtest.records.run import Cell


@dataclass(frozen=True)
class Flag:
    label: str
    cause: str
    next_step: str
    voids: Literal["cell", "speed", "rates"] | None = None
    """cell: it counts neither for nor against. speed: no time or rate counts. rates: times still do."""
    retry: bool = False


FLAGS: Mapping[str, Flag] = MappingProxyType(
    {
        "throttled": Flag(
            "throttled",
            "The machine was under heavy thermal pressure.",
            "Add a cool-down, or give the machine more air.",
            voids="cell",
            retry=True,
        ),
        "swapped": Flag(
            "swapped",
            "The machine wrote memory to swap during the cell.",
            "Close other apps, or choose a smaller model or context.",
            voids="cell",
            retry=True,
        ),
        "slept": Flag(
            "interrupted by sleep",
            "The machine slept, or its clock jumped, during the cell.",
            "Keep the lid open and the power connected.",
            voids="cell",
            retry=True,
        ),
        "prompt-cut": Flag(
            "prompt cut",
            "The server silently read less of the prompt than it was sent. That is not the model's fault.",
            "Raise the context size.",
            voids="cell",
        ),
        "looping": Flag(
            "looping",
            "The model repeated itself, which flatters its speed.",
            "Try another model, quantisation or temperature.",
            voids="speed",
        ),
        "estimated": Flag(
            "estimated tokens",
            "A reply was cut short or came without usage, so token counts and rates are estimates.",
            "If the reply was whole, use a server that supports stream_options.include_usage.",
            voids="rates",
        ),
        "cache-leak": Flag(
            "cache from another cell",
            "The first call found much of its prompt already cached, so the cell had a head start.",
            "Restart the server, or let benchtest start it.",
            voids="speed",
        ),
        "lumped": Flag(
            "held-back tokens",
            "Some tokens came in a lump, or were counted and never sent. The measured rates leave them out.",
            "Compare wall time or TPS. If a proxy stands before the server, turn its buffering off.",
        ),
        "overlapped": Flag(
            "overlapping calls",
            "The harness made several calls at once. The rates leave out the time that they shared.",
            "Compare wall time or TPS, or replay the cell, which sends one call at a time.",
        ),
        "cache-misreported": Flag(
            "wrong cache count",
            "The waits contradict the server's count of cached tokens, so PP rests on new prompts alone.",
            "Use the speed task for PP, and tell the server's makers.",
        ),
        "not-streamed": Flag(
            "not streamed",
            "Some replies came whole, so their TTFT, TGS and PP cannot be measured.",
            "Compare wall time or TPS, or turn streaming on.",
        ),
        "truncated": Flag(
            "cut off", "The last reply hit the output cap.", "Raise the output cap, or use raw+ or an agent."
        ),
        "warm": Flag(
            "warm machine",
            "The machine was under moderate thermal pressure.",
            "Add a cool-down between cells.",
        ),
        "battery": Flag("on battery", "The machine ran on battery.", "Connect the power."),
        "low-power": Flag("low-power mode", "Low-power mode was on.", "Turn it off in the battery settings."),
        "busy": Flag(
            "busy machine", "Other programs used much of the processor.", "Close them and run again."
        ),
        "other-server": Flag(
            "another model server",
            "Another model server held memory and may have slowed this cell.",
            "Stop that server and run again.",
        ),
        "reused": Flag(
            "reused server",
            "The server was already running, so its settings are unknown.",
            "Stop it, and benchtest will start its own.",
        ),
        "unconfined": Flag(
            "unconfined",
            "Model-written commands ran without a sandbox.",
            "Run `benchtest doctor` to see what confinement needs.",
        ),
        "tests-changed": Flag(
            "tests changed",
            "The delivery changed the tests, or how they are run. That was undone before they ran.",
            "Read the diff.",
        ),
        "tests-cut-short": Flag(
            "tests cut short",
            "The test command reported success without passing all the tests. Those count as failed.",
            "Look in the diff for an early exit or a skip.",
        ),
        "rerun": Flag(
            "run again",
            "An earlier attempt is kept, and counts if the model itself failed in it.",
            "Look at both attempts.",
        ),
        "wide-spread": Flag(
            "wide spread", "The repeats differ widely.", "Add repeats or a cool-down, and close other apps."
        ),
    }
)


def voided(cell: Cell, *scopes: str) -> list[str]:
    """The labels of its flags that void one of `scopes`."""
    return [FLAGS[slug].label for slug in cell.flags if slug in FLAGS and FLAGS[slug].voids in scopes]


def is_void(cell: Cell) -> bool:
    return bool(voided(cell, "cell"))


def worth_retrying(cell: Cell) -> bool:
    return any(FLAGS[slug].retry for slug in cell.flags if slug in FLAGS)
