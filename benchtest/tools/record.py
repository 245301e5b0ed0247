"""`record`: a run of one cell, whose calls the user's own client makes."""

from dataclasses import dataclass

from benchtest.codec import encode
from benchtest.errors import InputError
from benchtest.frameworks import ports
from benchtest.orchestrator.planning.parse import parse_plan
from benchtest.records.plan import Endpoint, FrameworkEntry, Plan
from benchtest.tasks.recording import PREFIX


@dataclass(frozen=True)
class RecordRequest:
    """It names no command: it may come over HTTP."""

    name: str
    framework: FrameworkEntry | None = None
    endpoint: Endpoint | None = None
    ctx_tokens: int | None = None
    port: int | None = None


def plan_for(request: RecordRequest) -> Plan:
    if (request.framework is None) == (request.endpoint is None):
        raise InputError("A recording is of one server. Give a framework or an endpoint, and not both.")
    plan = parse_plan(
        {
            "frameworks" if request.framework else "endpoints": [
                encode(request.framework or request.endpoint)
            ],
            "tasks": [PREFIX + request.name],
            "settings": {"ctx_tokens": request.ctx_tokens, "record_port": request.port},
        }
    )
    if request.port and not ports.is_free(request.port):  # said now, and not after the model has loaded
        raise InputError(f"Port {request.port} is in use. Choose another, or leave it out for any free one.")
    return plan


def client_variables(base_url: str) -> dict[str, str]:
    """Anthropic's clients add /v1 themselves."""
    return {"OPENAI_BASE_URL": base_url, "ANTHROPIC_BASE_URL": base_url.removesuffix("/v1")}
