"""What went wrong between an agent, its server and the model, and the table of the kinds of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

Cause = Literal["agent", "server", "model", "unknown"]


@dataclass(frozen=True)
class Excerpt:
    """The text that a finding is about: `removed` gave way to `added`, between `before` and `after`."""

    before: str = ""
    removed: str = ""
    added: str = ""
    after: str = ""
    is_edit: bool = False
    """Otherwise `added` is only quoted."""


@dataclass(frozen=True)
class Loss:
    call: int
    """The call's `index`."""
    cost_s: float | None


@dataclass(frozen=True)
class Finding:
    """One fault, with every call of the cell in which it showed."""

    kind: str
    cause: Cause
    cost_s: float | None
    """The sum of its losses. None when no call's timing shows it."""
    text: str
    """Made of benchtest's own words and of numbers, so that it can be shared."""
    losses: tuple[Loss, ...] = ()
    reread_tokens: int | None = None
    inferred: bool = False
    """From the waits, as the server gave no true count of cached tokens."""
    shown_by: tuple[int, ...] = ()
    """The fewest calls that show it."""
    excerpt: Excerpt | None = None
    """Quotes the session, and so is left out of reports and shared runs."""


@dataclass(frozen=True)
class FindingKind:
    label: str
    """What it is, as the subject of a sentence."""
    next_step: str
    is_about_cache: bool = False
    """It costs time alone, and shows in the counts. The others show in a reply, and can spoil the work."""


FINDING_KINDS: Mapping[str, FindingKind] = MappingProxyType(
    {
        "prefix-changed": FindingKind(
            "a change to the prompt's earlier text",
            "Have the agent leave that text as it is, or put what changes at the prompt's end.",
            is_about_cache=True,
        ),
        "cache-missed": FindingKind(
            "a missed prompt cache",
            "Turn the server's prompt cache on or give it more memory, or try another server for this model.",
            is_about_cache=True,
        ),
        "cache-evicted": FindingKind(
            "a side request that evicted the cache",
            "Give the server more slots or cache memory, or turn off the agent's titles and sub-agents.",
            is_about_cache=True,
        ),
        "compaction": FindingKind(
            "a compaction of the conversation",
            "Raise the context size, and tell the agent of it.",
            is_about_cache=True,
        ),
        "tool-call-as-text": FindingKind(
            "a tool call that came back as text",
            "Check that the server's chat template and tool parser are those of this model.",
        ),
        "tool-call-lost": FindingKind(
            "a tool call that was never sent",
            "Look for a parse error in the server's log, or try another server or a larger model.",
        ),
        "tool-arguments-invalid": FindingKind(
            "a tool call with invalid arguments",
            "Try a larger model, or the same one on another server, whose parser may do better.",
        ),
        "tool-call-repeated": FindingKind(
            "a failing tool call that was repeated",
            "Try a larger model or a higher temperature, or an agent that stops such loops.",
        ),
    }
)


def kind_named(slug: str) -> FindingKind:
    """A later version may have stored a kind that this one lacks."""
    return FINDING_KINDS.get(slug, FindingKind("a fault of another kind", "Upgrade benchtest."))
