"""Servers that are already running, named by URL. benchtest measures them and never changes them."""

import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote, urlsplit

from benchtest.cancel import Cancel
from benchtest.chat.http import TRANSPORT_ERRORS, exchange
from benchtest.chat.target import Json, Quirks, Target
from benchtest.errors import InputError, NeedsKeyError
from benchtest.frameworks import neighbours, ports, recipes
from benchtest.frameworks.adapter import Adapter
from benchtest.frameworks.inspection import Inspector, Loaded, Sighting, count
from benchtest.frameworks.launch.invocation import is_sendable
from benchtest.frameworks.launch.readiness import deadline
from benchtest.frameworks.registry import recognise
from benchtest.frameworks.running import Server
from benchtest.frameworks.server import SetupError, StartError
from benchtest.frameworks.warmup import Terms, WarmupReply, negotiate
from benchtest.records.plan import Endpoint
from benchtest.records.run import Recipe
from benchtest.redaction import hide

MAX_URL_CHARS = 2000
LISTING_TIMEOUT_S = 20
RETRY_WAITS_S = (0.5, 2, 5)
KEY_STATUSES = (401, 402, 403)
"""The key is missing, wrong, or out of credit."""

_EXAMPLE = "Write it like http://127.0.0.1:8080/v1."
_ROUTE = re.compile(r"(/(chat/completions|completions|messages|models)?)+$")
_CONTEXT_KEYS = ("max_model_len", "context_length", "context_window", "max_input_tokens")
_KEY_FIX = "Give its key in the dashboard, or name the environment variable that holds it (key_env)."


class KeyRefusedError(SetupError):
    pass


def key_for(endpoint: Endpoint, keys: Mapping[str, str]) -> str | None:
    """`keys` are those that the user typed, by URL."""
    key = keys.get(endpoint.url) or (endpoint.key_env and os.environ.get(endpoint.key_env, "").strip())
    if endpoint.key_env and not key:
        raise NeedsKeyError(
            endpoint.url,
            f"The environment variable named for the key of {endpoint.url} is not set. "
            "Give the variable's name, not the key, and export it before starting benchtest.",
        )
    return key or None


def require_answer(endpoint: Endpoint, keys: Mapping[str, str]) -> None:
    """Refuses a server that is down or wants a key. Many list models to anyone, so it takes a warm-up."""
    key = key_for(endpoint, keys)
    try:
        connect(endpoint, endpoint.models[0], key, Cancel(), LISTING_TIMEOUT_S)
    except KeyRefusedError:
        problem = "refused the key" if key else "needs its key, which benchtest does not store"
        raise NeedsKeyError(endpoint.url, f"{endpoint.url} {problem}.") from None
    except SetupError as error:
        raise InputError(f"The run cannot go on for now. {error}") from None
    except StartError:
        pass  # it is slow to load, or fails on its own account, which is for its cells to record


def normalise_url(url: str) -> str:
    """The base that `/chat/completions` or `/messages` follows. A refusal never repeats the URL."""
    url = url.strip()
    if len(url) > MAX_URL_CHARS:
        raise InputError(f"The endpoint's URL is over {MAX_URL_CHARS:,} characters. {_EXAMPLE}")
    if "?" in url or "@" in url.split("://")[-1].partition("/")[0]:
        raise InputError(
            "An endpoint's URL may hold no user name, password or query, because it is saved with the "
            f"results. Remove that part. {_KEY_FIX}"
        )
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:%-]+", host) or port == 0 or parts.scheme not in ("", "http", "https"):
        raise InputError(f"The endpoint is not an http or https URL with a valid host and port. {_EXAMPLE}")
    scheme = parts.scheme or ("http" if port not in (None, 443) or _is_nearby(host) else "https")
    path = _ROUTE.sub("", quote(parts.path, safe="/%:@~+=,", errors="replace")) or "/v1"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' if port else ''}{path}"


def target_of(endpoint: Endpoint, key: str | None, model: str = "") -> Target:
    key = (key or "").strip() or None
    if key and not is_sendable(key):
        raise InputError("The endpoint's key holds a space or a character that is not ASCII. Copy it again.")
    return Target(normalise_url(endpoint.url), model, key, Quirks(protocol=endpoint.protocol))


def list_models(endpoint: Endpoint, key: str | None) -> tuple[str, ...]:
    """What the server offers, with those that it has in memory first."""
    with deadline(Cancel(), LISTING_TIMEOUT_S) as limit:
        inspector = Inspector(target_of(endpoint, key), limit)
        url = inspector.target.base_url
        if inspector.listing is None:
            raise InputError(
                f"Nothing answers at {url}: {_silence(inspector)}. Check the URL, and that it is running."
            )
        if inspector.listing.status in KEY_STATUSES:
            raise NeedsKeyError(
                url, f"{url} refused {'the key' if key else 'a request with no key'}. {_KEY_FIX}"
            )
        sighting = recognise(inspector)[1]
    listed = [each.source or each.id for each in inspector.listed or sighting.loaded]
    if not listed:
        raise InputError(
            f"{url}/models lists no models (HTTP {inspector.listing.status}). Check that the URL ends where "
            "the API begins, usually in /v1, and that a model is loaded; or name the model yourself."
        )
    return tuple(sorted(dict.fromkeys(listed), key=lambda name: sighting.held(name) is None))


def connect(
    endpoint: Endpoint, model: str, key: str | None, cancel: Cancel, timeout_s: float, thinking: bool = False
) -> Server:
    """`thinking` is the run's setting, so that the warm-up tries the keys that the run will send."""
    try:
        target = target_of(endpoint, key, model)
    except InputError as error:
        raise KeyRefusedError(str(error)) from None
    with deadline(cancel, timeout_s) as limit:
        inspector, adapter, sighting = _settled(target, limit)
        entry = _entry(inspector, model)
        held = sighting.held(model)
        if adapter and adapter.unloads_on_unknown_id and not (held or entry):
            offered = ", ".join(entry["id"] for entry in inspector.models[-10:])
            raise SetupError(
                f'{target.base_url} has no model "{model}", and asking would unload the one that it has. '
                f"Choose from: {offered}."
            )
        target = replace(target, model=held.id if held else model, quirks=_quirks(endpoint, adapter))
        terms = _warm_up(target, limit, thinking, is_up=inspector.listing is not None)
        if adapter:  # the warm-up may have loaded the model
            sighting = adapter.look(Inspector(target, limit)) or sighting
            adapter.check_template(Inspector(target, limit), None)
    notes = ["benchtest did not start this server, so its settings are unknown.", *terms.notes]
    answered_as = terms.answer.reply.model
    if inspector.models and not (held or entry):
        notes.append(f'It does not list "{model}", and answered as "{answered_as or "an unnamed model"}".')
    loaded = sighting.held(target.model) or sighting.held(answered_as or "") or Loaded(model)
    loaded = replace(loaded, ctx_tokens=_context(loaded, entry))
    known = Recipe(framework_id=adapter.id if adapter else None)
    recipe = recipes.observed(known, sighting, loaded, terms, *notes)
    pids = neighbours.holders(port) if (port := ports.local_port(target.base_url)) else ()
    return Server(endpoint.name or target.base_url, terms.target, recipe, pids)


def stated_context(endpoint: Endpoint, keys: Mapping[str, str]) -> int | None:
    """As far as the server says without being made to load the model."""
    with deadline(Cancel(), LISTING_TIMEOUT_S) as limit:
        model = endpoint.models[0]
        inspector = Inspector(target_of(endpoint, key_for(endpoint, keys)), limit)
        held = recognise(inspector)[1].held(model) if inspector.listing else None
        return _context(held or Loaded(model), _entry(inspector, model))


def _entry(inspector: Inspector, model: str) -> Json | None:
    return next((entry for entry in inspector.models if Loaded(entry["id"]).is_named(model)), None)


def _context(loaded: Loaded, entry: Json | None) -> int | None:
    return loaded.ctx_tokens or next(filter(None, (count(entry, key) for key in _CONTEXT_KEYS)), None)


def _settled(target: Target, limit: Cancel) -> tuple[Inspector, Adapter | None, Sighting]:
    """A look at the server once it is no longer loading."""
    while True:
        inspector = Inspector(target, limit)
        adapter, sighting = recognise(inspector) if inspector.listing else (None, Sighting())
        if not sighting.busy or limit.wait(1):
            return inspector, adapter, sighting


def _quirks(endpoint: Endpoint, adapter: Adapter | None) -> Quirks:
    if endpoint.protocol == "openai":
        return adapter.quirks(None) if adapter else Quirks()

    def switch(on: bool) -> Json:
        template = {"chat_template_kwargs": {"enable_thinking": on}} if adapter else {}
        return {"thinking": {"type": "enabled" if on else "disabled"}, **template}

    return Quirks(protocol="anthropic", thinking_on=switch(True), thinking_off=switch(False))


def _warm_up(target: Target, limit: Cancel, thinking: bool, is_up: bool) -> Terms:
    terms = negotiate(target, limit, thinking)
    for wait_s in RETRY_WAITS_S:
        if not (terms.answer.reply.http_status and terms.answer.may_pass) or limit.wait(wait_s):
            break
        terms = negotiate(target, limit, thinking)
    if error := terms.answer.reply.error:
        kind, advice = _cause(terms.answer, is_up)
        message = f"{target.base_url} failed a warm-up: {error.rstrip('.')}. {advice}"
        raise kind(hide(message, [target.key or ""]).strip())
    return terms


def _cause(answer: WarmupReply, is_up: bool) -> tuple[type[StartError], str]:
    """Whose failure it is, and the fix."""
    status = answer.reply.http_status
    if status is None and is_up:
        return StartError, "It lists its models, and completes nothing: see its log, or restart it."
    if status is None:
        return SetupError, "Check the URL, and that the server is running."
    if status in KEY_STATUSES:
        return KeyRefusedError, _KEY_FIX
    if 300 <= status < 400:
        return SetupError, "Redirects are not followed: give the URL that it redirects to."
    if status == 404:
        return SetupError, "Check the URL's path, the protocol and the model's name."
    return SetupError if answer.may_pass else StartError, "See the server's log, and try again."


def _silence(inspector: Inspector) -> str:
    """Why a request gets no answer, which `fetch` does not keep."""
    try:
        with exchange(f"{inspector.target.base_url}/models", timeout_s=3):
            return "it answered too late"
    except TRANSPORT_ERRORS as error:
        return str(error) or type(error).__name__


def _is_nearby(host: str) -> bool:
    """An address or a name on the local network, where servers rarely have certificates."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." not in host or host.endswith((".local", ".lan", ".home.arpa", ".internal"))
    return True
