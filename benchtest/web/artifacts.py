"""The second origin. It serves what models made, and the relay, and knows nothing of the dashboard's API."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from benchtest.errors import NotFoundError
from benchtest.web.handler import Handler
from benchtest.web.messages import Response

_TEXT = "text/plain; charset=utf-8"
_TYPES = {
    **dict.fromkeys((".html", ".htm"), "text/html; charset=utf-8"),
    **dict.fromkeys((".js", ".mjs"), "text/javascript; charset=utf-8"),
    **dict.fromkeys((".jpg", ".jpeg"), "image/jpeg"),
    **{f".{kind}": f"image/{kind}" for kind in ("png", "gif", "webp")},
    ".svg": "image/svg+xml",
    ".css": "text/css; charset=utf-8",
    ".json": "application/json",
}
# A built page may do anything with what it holds, and load nothing from any other origin.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'"
_SCRIPTS = ("report_overflow.js", "own_storage.js")
_START_BYTES = 2**16
_DOCTYPE = re.compile(rb"(?is)(?:\xef\xbb\xbf)?(?:(?:\s|<!--(?:(?!-->).)*-->|<\?[^>]*>)*<!doctype[^>]*>)?")


class ArtifactHandler(Handler):
    def answer(self, path: str, query: Mapping[str, str]) -> Response | None:
        if path.startswith("/api/relay/"):
            from benchtest.web.relay import relay

            relay(self)
        elif path.startswith("/outputs/") and self.command == "GET":
            self._send_file(plain_file(self.server.app.home.root, unquote(path[1:]), "outputs"))
        else:
            raise NotFoundError("This port serves only artifacts and the relay. Open the dashboard instead.")
        return None

    def _send_file(self, path: Path) -> None:
        media_type = _TYPES.get(path.suffix.lower(), _TEXT)
        is_page = media_type.startswith("text/html")
        # Only a page can be given storage of its own, so an SVG gets none.
        policy = _POLICY if is_page else f"{_POLICY}; sandbox allow-scripts"
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            start = file.read(_START_BYTES)
            is_shown = is_page and "text/html" in self.headers.get("Accept", "")
            sent = _with_scripts(start) if is_shown else start
            headers = {
                "Content-Length": str(size + len(sent) - len(start)),
                "Content-Security-Policy": policy,
            }
            self.begin(200, media_type, headers)
            self.wfile.write(sent)
            shutil.copyfileobj(file, self.wfile)


def _with_scripts(start: bytes) -> bytes:
    """After the doctype, since anything before it would change how the page is laid out."""
    script = b"".join(Path(__file__).with_name(name).read_bytes() for name in _SCRIPTS)
    at = found.end() if (found := _DOCTYPE.match(start)) else 0
    return b"%s<script>%s</script>%s" % (start[:at], script, start[at:])


def plain_file(root: Path, relative: str, folder: str) -> Path:
    """The regular file at `relative`, which must lie in `root / folder` with no link or `..` on the way."""
    top, *parts = relative.split("/")
    path = (root / folder).resolve().joinpath(*parts)
    # os.path, unlike pathlib, answers False for a name that is too long or holds a null.
    if top != folder or not os.path.isfile(path) or path.resolve() != path:  # noqa: PTH113
        raise NotFoundError(f"{relative} is not in the data folder. It may have been deleted with its run.")
    return path
