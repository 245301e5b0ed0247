"""Routes for servers that the user names by URL."""

from dataclasses import dataclass, replace

from benchtest.errors import InputError
from benchtest.frameworks import endpoint_check
from benchtest.frameworks.endpoint import key_for, list_models, normalise_url
from benchtest.records.plan import Endpoint
from benchtest.web.app import App
from benchtest.web.messages import Request


@dataclass(frozen=True)
class EndpointKey:
    url: str
    key: str | None = None
    """Empty to forget it, and left out to ask only whether one is held."""


def post_key(app: App, request: Request) -> object:
    """A key is held in memory for that one URL, and no route gives it back."""
    given = request.read(EndpointKey)
    url, key = normalise_url(given.url), (given.key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("The key holds a character that no key has. Copy it again.")
    if key:
        app.bench.keys[url] = key
    elif given.key is not None:
        app.bench.keys.pop(url, None)
    return {"url": url, "held": url in app.bench.keys}


def post_models(app: App, request: Request) -> object:
    endpoint = _endpoint(request)
    with app.between_runs():
        return list_models(endpoint, key_for(endpoint, app.bench.keys))


def post_check(app: App, request: Request) -> object:
    endpoint = _endpoint(request)
    model = next(iter(endpoint.models), None)
    with app.between_runs():
        return endpoint_check.check_endpoint(endpoint, model, key_for(endpoint, app.bench.keys))


def _endpoint(request: Request) -> Endpoint:
    endpoint = request.read(Endpoint)
    return replace(endpoint, url=normalise_url(endpoint.url))
