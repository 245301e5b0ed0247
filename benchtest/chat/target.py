"""Where a chat request goes, and how that server differs from the others."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
ProtocolName = Literal["chat", "messages", "responses"]


@dataclass(frozen=True)
class Quirks:
    protocol: Literal["openai", "anthropic"] = "openai"
    may_speak: tuple[ProtocolName, ...] = ("messages", "responses")
    """Worth trying besides `protocol`: the server may have the route, and would heed the keys below on it."""
    also_speaks: tuple[ProtocolName, ...] = ()
    """Those that a warm-up has proved. The meter passes them through."""
    has_ollama_route: bool = False
    """Requests with tools go to `/api/chat`, for the server's timings."""
    streams: bool = True
    """False: the meter asks for whole replies, and streams them to the client itself."""
    extra_body: Json = field(default_factory=dict)
    """Set on every request."""
    stream_body: Json = field(default_factory=dict)
    """Set on every streamed request: what makes the server put a running count on its chunks."""
    unsupported: tuple[str, ...] = ()
    """Request keys that the server refuses, which the meter removes last of all."""
    max_tokens_key: str = "max_tokens"
    thinking_on: Json = field(
        default_factory=lambda: {"enable_thinking": True, "chat_template_kwargs": {"enable_thinking": True}}
    )
    thinking_off: Json = field(
        default_factory=lambda: {"enable_thinking": False, "chat_template_kwargs": {"enable_thinking": False}}
    )
    thinking_level_key: str | None = "reasoning_effort"
    """`outer.inner` names a key inside an object."""
    continue_body: Json | None = None
    """Request keys that make the server continue a trailing assistant message. None: it cannot."""
    continue_message: Json = field(default_factory=dict)
    """Keys that go on that message."""
    force_length_body: Json | None = None
    """Request keys that make a reply run to `max_tokens`. None: it cannot."""
    budget_includes_output: bool = False
    """The server refuses a request whose prompt plus `max_tokens` exceeds the context."""
    always_says_stop: bool = False
    """Also of a reply that the cap cut off, which would then pass for whole."""
    preamble_tokens: int = 0
    """What the chat template puts before a prompt that has no system message, as the warm-up showed."""
    kept_tokens: int = 0
    """The role marker that opens every prompt. Set for a server that caches, and reports no hits."""

    def streaming(self) -> Json:
        """The request keys that ask for a stream's counts."""
        options = {"include_usage": True, **self.stream_body.get("stream_options", {})}
        return {**self.stream_body, "stream_options": options}

    def thinking(self, on: bool, level: str | None) -> Json:
        """The request keys that set thinking."""
        keys = self.thinking_on if on else self.thinking_off
        if not (on and level and self.thinking_level_key):
            return keys
        outer, _, inner = self.thinking_level_key.partition(".")
        return {**keys, outer: {**keys.get(outer, {}), inner: level} if inner else level}


@dataclass(frozen=True)
class Target:
    base_url: str
    """Ends in `/v1`, or whatever comes before `/chat/completions`."""
    model: str = ""
    key: str | None = field(default=None, repr=False)
    quirks: Quirks = field(default_factory=Quirks)

    @property
    def root_url(self) -> str:
        return self.base_url.removesuffix("/v1")

    @property
    def headers(self) -> dict[str, str]:
        return self.headers_for("chat")

    def headers_for(self, protocol: ProtocolName) -> dict[str, str]:
        is_anthropic = self.quirks.protocol == "anthropic"
        headers = {"Authorization": f"Bearer {self.key}"} if self.key and not is_anthropic else {}
        if is_anthropic or protocol == "messages":
            headers |= {"anthropic-version": "2023-06-01", **({"x-api-key": self.key} if self.key else {})}
        return headers
