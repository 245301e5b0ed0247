"""Every JSON route. docs/http.md describes them."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from benchtest.errors import NotFoundError
from benchtest.web.app import App
from benchtest.web.background import Reader
from benchtest.web.messages import RefusedError, Request, Response, as_json
from benchtest.web.routes import editing, endpoints, running, setup, stored, suites, tools, tuning

Route = Callable[[App, Request], object]


def _reading(reader: Reader) -> Route:
    return lambda app, request: app.read_stored(reader, request)


def _changing(change: Reader) -> Route:
    return lambda app, request: app.change_stored(change, request)


# A part in capitals stands for any one segment of the path.
ROUTES: tuple[tuple[str, str, Route], ...] = (
    ("GET", "/api/setup", setup.get_setup),
    ("GET", "/api/models", setup.get_models),
    ("GET", "/api/models/suggestions", setup.get_suggestions),
    ("POST", "/api/frameworks/ID/model", setup.post_model),
    ("POST", "/api/suites/NAME", suites.post_questions),
    ("POST", "/api/endpoints/key", endpoints.post_key),
    ("POST", "/api/endpoints/models", endpoints.post_models),
    ("POST", "/api/endpoints/check", endpoints.post_check),
    ("GET", "/api/plans/proposal", running.get_proposal),
    ("POST", "/api/plans/parse", running.post_parse),
    ("POST", "/api/plans/preview", running.post_preview),
    ("POST", "/api/runs", running.post_run),
    ("POST", "/api/record", running.post_record),
    ("POST", "/api/runs/ID/resume", running.post_resume),
    ("POST", "/api/stop", running.post_stop),
    ("POST", "/api/pause", running.post_pause),
    ("GET", "/api/live", running.get_live),
    ("GET", "/api/runs", _reading(stored.get_runs)),
    ("GET", "/api/runs/ID", _reading(stored.get_run)),
    ("GET", "/api/runs/ID/view", _reading(stored.get_view)),
    ("GET", "/api/runs/ID/others", _reading(stored.get_others)),
    ("GET", "/api/runs/ID/cells/CELL", _reading(stored.get_cell)),
    ("GET", "/api/runs/ID/cells/CELL/view", _reading(stored.get_cell_view)),
    ("GET", "/api/runs/ID/cells/CELL/calls/N", _reading(stored.get_call)),
    ("GET", "/api/runs/ID/cells/CELL/findings/N/repro", _reading(stored.get_repro)),
    ("GET", "/api/runs/ID/export/FORMAT", _reading(stored.get_export)),
    ("GET", "/api/text", _reading(stored.get_text)),
    ("GET", "/api/compare/A/B", _reading(stored.get_comparison)),
    ("GET", "/api/compare/A/B/view", _reading(stored.get_comparison_view)),
    ("GET", "/api/datasets", _reading(stored.get_datasets)),
    ("GET", "/api/datasets/SOURCE/NAME/ID", _reading(stored.get_run)),
    ("GET", "/api/datasets/SOURCE/NAME/ID/view", _reading(stored.get_view)),
    ("GET", "/api/datasets/SOURCE/NAME/ID/cells/CELL", _reading(stored.get_cell)),
    ("GET", "/api/datasets/SOURCE/NAME/ID/cells/CELL/view", _reading(stored.get_cell_view)),
    ("GET", "/api/datasets/SOURCE/NAME/ID/export/FORMAT", _reading(stored.get_export)),
    ("POST", "/api/runs/ID/label", _changing(editing.post_label)),
    ("DELETE", "/api/runs/ID", _changing(editing.delete_run)),
    ("POST", "/api/runs/delete", _changing(editing.post_delete)),
    ("POST", "/api/share", editing.post_share),
    ("POST", "/api/share/preview", editing.post_share_preview),
    ("POST", "/api/share/pull-request", editing.post_pull_request),
    ("POST", "/api/share/withdraw", editing.post_withdraw),
    ("GET", "/api/doctor", tools.get_doctor),
    ("POST", "/api/releases", tools.post_releases),
    ("POST", "/api/server", tools.post_server),
    ("DELETE", "/api/server", tools.delete_server),
    ("POST", "/api/starter", tools.post_starter),
    ("POST", "/api/selfcheck", tools.post_selfcheck),
    ("POST", "/api/check", tools.post_check),
    ("POST", "/api/runs/ID/check", tools.post_recheck),
    ("POST", "/api/tune", tuning.post_tune),
    ("GET", "/api/tunings", _reading(tuning.get_tunings)),
    ("GET", "/api/job", tools.get_job),
)


def dispatch(app: App, method: str, path: str, query: Mapping[str, str], body: bytes) -> Response:
    found = {
        verb: (route, tuple(map(unquote, match.groups())))
        for verb, pattern, route in ROUTES
        if (match := re.fullmatch(re.sub("[A-Z]+", "([^/]*)", pattern), path))
    }
    if not found:
        raise NotFoundError(f"There is no route {path}. docs/http.md lists them.")
    if method not in found:
        raise RefusedError(405, f"{path} does not take {method}. Use {' or '.join(found)}.")
    route, params = found[method]
    return as_json(route(app, Request(params, query, body)))
