"""A suite and its questions, whichever format or generator they came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from benchtest.codec import Json
from benchtest.grading.answers.base import Grader
from benchtest.grading.answers.judge import Rubric
from benchtest.tasks.prose import prose


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Haystack:
    """Long text that goes before the question. It is written only when the question is asked."""

    seed: str
    chars: int
    notes: tuple[tuple[float, str], ...]
    """Sentences to hide in it, each with its place from 0 to 1."""
    ctx_tokens: int
    """The context that it is sized for."""

    def text(self) -> str:
        paragraphs = prose(self.seed, self.chars).split("\n\n")
        count = len(paragraphs)
        for place, note in sorted(self.notes, reverse=True):
            paragraphs.insert(round(place * count), note)
        return "\n\n".join(paragraphs)


@dataclass(frozen=True)
class Question:
    id: str
    category: str
    messages: tuple[Message, ...]
    grader: Grader | None = None
    """None: for the judge alone."""
    rubric: Rubric | None = None
    max_tokens: int | None = None
    """None: the run's cap."""
    request: Json = field(default_factory=dict)
    """Further keys of the chat request, such as `tools`."""
    haystack: Haystack | None = None

    def conversation(self) -> tuple[Message, ...]:
        if self.haystack is None:
            return self.messages
        *earlier, last = self.messages
        return *earlier, Message(last.role, f"{self.haystack.text()}\n\n{last.content}")


@dataclass(frozen=True)
class Suite:
    name: str
    description: str
    questions: tuple[Question, ...]
    warnings: tuple[str, ...] = ()
