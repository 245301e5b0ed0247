"""The protocols, and where a request goes, in what form."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from benchtest.chat.protocols import capped, messages_request, ollama
from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.completions import Completions
from benchtest.chat.protocols.lines import LineTranslator
from benchtest.chat.protocols.messages import Messages
from benchtest.chat.protocols.responses import Responses
from benchtest.chat.stream import ReplyParser
from benchtest.chat.target import Json, ProtocolName, Quirks, Target

CHAT, MESSAGES, RESPONSES = Completions(), Messages(), Responses()
PROTOCOLS: Mapping[ProtocolName, WireProtocol] = MappingProxyType(
    {protocol.name: protocol for protocol in (CHAT, MESSAGES, RESPONSES)}
)


class Route(NamedTuple):
    url: str
    body: Json
    protocol: WireProtocol
    """Of the reply, once it has been through `translator`."""
    translator: LineTranslator | None = None

    def parser(self) -> ReplyParser:
        return ReplyParser(self.protocol.reader(self.body))


def protocol_at(path: str) -> WireProtocol | None:
    return next((protocol for protocol in PROTOCOLS.values() if path.endswith(protocol.path)), None)


def server_protocol(quirks: Quirks, client: WireProtocol) -> WireProtocol:
    """The client's own, where the server speaks it."""
    if client.name in quirks.also_speaks:
        return client
    return MESSAGES if quirks.protocol == "anthropic" else CHAT


def route(target: Target, request: Json, protocol: WireProtocol = CHAT) -> Route:
    """`request` is in `protocol`: chat completions, or one that the server speaks."""
    if protocol is not CHAT:
        return Route(target.base_url + protocol.path, request, protocol)
    if target.quirks.protocol == "anthropic":
        return route(target, messages_request.to_request(request), MESSAGES)
    if target.quirks.has_ollama_route and (body := ollama.to_request(request)):
        return Route(f"{target.root_url}/api/chat", body, CHAT, ollama.Translator())
    translator = capped.Translator(request) if target.quirks.always_says_stop else None
    return Route(target.base_url + CHAT.path, request, CHAT, translator)
