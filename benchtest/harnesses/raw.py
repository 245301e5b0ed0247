"""raw: one chat call. raw+: the same, continued when the reply hits the output cap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from benchtest import __version__
from benchtest.chat import thinking
from benchtest.chat.client import complete
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json, Quirks
from benchtest.harnesses import raw_edits
from benchtest.harnesses.base import Assignment
from benchtest.harnesses.raw_join import join
from benchtest.machine.facts import Install
from benchtest.meter.text import is_looping
from benchtest.tasks.answer import extract
from benchtest.tasks.base import BuildRequest, Delivery

ANSWER_NAME = "answer.md"
# With less of the context left than this, the request to continue would not fit.
MIN_ROOM_TOKENS = 128
CONTINUE_PROMPT = (
    "Your reply was cut off. Continue from exactly where it stopped, with the very next character. "
    "Do not repeat anything, do not open the code block again, and add no introduction."
)


@dataclass(frozen=True)
class Raw:
    id: str = "raw"
    name: str = "raw"
    description: str = "One chat call, with no tools."
    runs_commands: bool = False
    opening_tokens: int = 0
    max_continuations: int = 0

    def probe(self) -> Install:
        return Install(found=True, version=__version__)

    def run(self, assignment: Assignment, install: Install) -> Delivery:
        context = assignment.context
        opening = [{"role": "user", "content": _prompt(assignment.job)}]
        assignment.start_clock()
        reply = complete(assignment.meter, {"messages": opening}, cancel=context.cancel)
        reasoning, answer = thinking.split(reply)
        has_thought = bool(reasoning or reply.usage.reasoning_tokens) or answer != reply.content
        continuations = 0
        while continuations < self.max_continuations and _can_continue(reply, answer, context.ctx_tokens):
            continuations += 1
            assignment.narrate(
                "info", f"The reply hit the output cap; continuing it (part {continuations + 1})."
            )
            request = _continuation(opening, answer, context.quirks)
            reply = complete(assignment.meter, request, cancel=context.cancel)
            if context.quirks.continue_body is None:
                reasoning, rest = thinking.split(reply)
                # If a thought ends only now, the template had opened it, and the earlier parts were in it.
                if reasoning and not has_thought and reply.content.lstrip().startswith(reasoning):
                    answer, has_thought = "", True
                answer = join(answer, rest)
            else:
                answer += reply.content.removeprefix(answer[len(answer.rstrip()) :])
        assignment.stop_clock(0)

        if not has_thought:
            answer = thinking.split(replace(reply, content=answer), context.settings.thinking)[1]
        truncated = reply.finish_reason == "length" or (bool(answer) and reply.error is not None)
        if checkout := assignment.job.checkout:
            made, faults = raw_edits.apply(answer, checkout.root, tuple(assignment.job.inputs))
            for fault in faults:
                assignment.narrate("warning", f"An edit was not made: {fault}")
            return Delivery(
                artifact=checkout.save_diff(context.cell_dir / assignment.job.artifact_name)[0],
                files=tuple(filter(None, [_save(context.cell_dir / ANSWER_NAME, answer)])),
                truncated=truncated,
                continuations=continuations,
                tool_calls=made + len(faults),
                failed_tool_calls=len(faults),
                last_words=faults[0] if faults else "the answer holds no edit that changes a file",
            )
        text = extract(answer, assignment.job.artifact_name)
        artifact = _save(context.cell_dir / assignment.job.artifact_name, text)
        whole = None if text == answer else _save(context.cell_dir / ANSWER_NAME, answer)
        return Delivery(
            artifact=artifact or (whole if assignment.job.accepts_prose else None),
            files=tuple(path for path in (artifact, whole) if path),
            truncated=truncated,
            continuations=continuations,
            last_words=f"the answer holds no {assignment.job.artifact_name}" if answer.strip() else None,
        )


@dataclass(frozen=True)
class RawPlus(Raw):
    id: str = "rawplus"
    name: str = "raw+"
    description: str = "One chat call, continued up to eight times if it hits the output cap."
    max_continuations: int = 8


def _prompt(job: BuildRequest) -> str:
    parts = [job.prompt.strip()]
    for name, text in job.input_texts().items():
        fence = "````" if "```" in text else "```"
        parts.append(f"{name}:\n{fence}\n{text.rstrip()}\n{fence}")
    if job.checkout:
        parts.append(raw_edits.INSTRUCTIONS)
    elif job.artifact_name.endswith((".md", ".txt")):
        parts.append(f"Your reply is saved as {job.artifact_name}.")
    else:
        parts.append(f"Reply with the whole of {job.artifact_name} in one code block.")
    return "\n\n".join(parts)


def _can_continue(reply: Reply, answer: str, ctx_tokens: int | None) -> bool:
    used_tokens = (reply.usage.prompt_tokens or 0) + (reply.usage.output_tokens or 0)
    has_room = ctx_tokens is None or ctx_tokens - used_tokens >= MIN_ROOM_TOKENS
    was_cut = reply.finish_reason == "length" and reply.error is None
    return was_cut and has_room and bool(answer.strip() and reply.content) and not is_looping(answer)


def _continuation(opening: list[dict[str, str]], answer: str, quirks: Quirks) -> Json:
    partial = {"role": "assistant", "content": answer}
    if quirks.continue_body is None:
        return {"messages": [*opening, partial, {"role": "user", "content": CONTINUE_PROMPT}]}
    # Some chat templates trim the message and some do not. Trimmed for all, the model writes the space again.
    partial = {**partial, "content": answer.rstrip(), **quirks.continue_message}
    return {"messages": [*opening, partial], **quirks.continue_body}


def _save(path: Path, text: str | None) -> Path | None:
    if not text or not text.strip():
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="replace"))
    return path
