"""Writes a reply for a client, in the client's protocol, from what the parser makes of the server's."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from benchtest.chat.protocols.lines import load_object
from benchtest.chat.reply import Reply
from benchtest.chat.stream import CallPiece, Delta
from benchtest.chat.target import Json


@dataclass
class Block:
    """A stretch of text or of reasoning, or one tool call."""

    kind: str
    index: int
    call_number: int = 0
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Writer:
    """One block is open at a time. What a server sends in the middle of a tool call waits for its end."""

    def __init__(self, request: Json) -> None:
        self._request, self._model = request, str(request.get("model") or "")
        self._id = secrets.token_hex(12)
        self._blocks: list[Block] = []
        self._calls: dict[int, Block] = {}
        self._at = 0
        self._written: int | None = None
        """Of the current block's pieces. None until it is opened."""

    def begin(self) -> bytes:
        raise NotImplementedError

    def write(self, deltas: Iterable[Delta]) -> bytes:
        for delta in deltas:
            self._add(delta)
        return b"".join(self._due(is_last=False))

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def end(self, reply: Reply) -> bytes:
        if reply.error:  # a call that is left open is not run
            return self._failed(reply.error)
        return b"".join(self._due(is_last=True)) + self._ended(reply)

    def whole(self, reply: Reply) -> Json:
        """For a client that asked for no stream."""
        for delta in deltas_of(reply):
            self._add(delta)
        return self._whole(reply)

    def error(self, status: int, message: str) -> tuple[int, Json]:
        """The status and body by which this protocol's clients know such an error."""
        raise NotImplementedError

    def _opened(self, block: Block) -> bytes:
        raise NotImplementedError

    def _piece(self, block: Block, text: str) -> bytes:
        raise NotImplementedError

    def _closed(self, block: Block) -> bytes:
        raise NotImplementedError

    def _ended(self, reply: Reply) -> bytes:
        raise NotImplementedError

    def _failed(self, message: str) -> bytes:
        raise NotImplementedError

    def _whole(self, reply: Reply) -> Json:
        raise NotImplementedError

    def _add(self, delta: Delta) -> None:
        blocks, call = self._blocks, delta.call
        if call is None:
            if not blocks or blocks[-1].kind != delta.kind:
                blocks.append(Block(delta.kind, len(blocks)))
            blocks[-1].pieces.append(delta.text)
            return
        if call.number not in self._calls:
            # Agents match results to calls by id, so each needs one of its own.
            is_usable = call.id and all(call.id != other.call_id for other in self._calls.values())
            call_id = call.id if is_usable else f"call_{self._id}_{call.number}"
            self._calls[call.number] = Block("tool", len(blocks), len(self._calls), call_id)
            blocks.append(self._calls[call.number])
        block = self._calls[call.number]
        block.name = call.name
        block.pieces += filter(None, [call.arguments])

    def _due(self, is_last: bool) -> Iterator[bytes]:
        while self._at < len(self._blocks):
            block = self._blocks[self._at]
            is_call = block.kind == "tool"
            if is_call and not (block.name or is_last):
                return
            if self._written is None:
                yield self._opened(block)
            for text in block.pieces[self._written :]:
                yield self._piece(block, text)
            self._written = len(block.pieces)
            if not is_last and (block is self._blocks[-1] or (is_call and not _is_whole(block.text))):
                return
            yield self._closed(block)
            self._at, self._written = self._at + 1, None


def deltas_of(reply: Reply) -> list[Delta]:
    calls = (
        Delta("tool", call.name + call.arguments, CallPiece(number, call.id, call.name, call.arguments))
        for number, call in enumerate(reply.tool_calls)
    )
    deltas = (Delta("reasoning", reply.reasoning), Delta("content", reply.content), *calls)
    return [delta for delta in deltas if delta.text]


def named_event(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _is_whole(arguments: str) -> bool:
    return arguments.strip() == "{}" or bool(load_object(arguments.encode(errors="replace")))
