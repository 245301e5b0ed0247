"""What agents ask beside their calls. The meter answers it, so that the server is timed undisturbed."""

from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.route import MESSAGES, RESPONSES
from benchtest.chat.target import Json
from benchtest.meter.request import prompt_text
from benchtest.meter.text import estimate_tokens

_COUNTING_ROUTES = (("/messages/count_tokens", MESSAGES), ("/responses/input_tokens", RESPONSES))


def counted_protocol(path: str) -> WireProtocol | None:
    return next((protocol for ending, protocol in _COUNTING_ROUTES if path.endswith(ending)), None)


def token_count(protocol: WireProtocol, request: Json) -> Json:
    count = {"input_tokens": estimate_tokens(prompt_text(protocol.to_chat(request)))}
    return {"object": "response.input_tokens", **count} if protocol is RESPONSES else count


def models(path: str, model: str) -> Json | None:
    """With the keys that either maker's clients want. Every id stands for the cell's one model."""
    entry = {"id": model, "object": "model", "created": 0, "owned_by": "benchtest"}
    entry |= {
        "type": "model",
        "display_name": model,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
    }
    if path.endswith("/models"):
        return {"object": "list", "data": [entry], "has_more": False, "first_id": model, "last_id": model}
    return entry if "/models/" in path else None
