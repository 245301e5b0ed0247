"""A stand-in for a server's program. It records how it was started, and serves the given routes."""

import json
import os
import sys
import threading
from pathlib import Path

from tests.support.scripted import ScriptedServer, Whole, says
from tests.support.system import ROOT


def serve_routes(routes, *, port=0, header=None, reply=None):
    """A scripted server that also answers on `routes`: path -> JSON or a Whole."""
    server = ScriptedServer(reply or says("hello"), port=port)

    class Handler(server.RequestHandlerClass):
        def version_string(self):
            return header or "stand-in"

        def do_GET(self):
            answer = routes.get(self.path.partition("?")[0], Whole(404, {"error": "no route"}))
            self.send_whole(answer if isinstance(answer, Whole) else Whole(200, answer))

        def do_POST(self):
            if self.path not in routes:
                return super().do_POST()
            self.rfile.read(int(self.headers["Content-Length"]))
            return self.do_GET()

    server.RequestHandlerClass = Handler
    return server


def install(path, *, routes=None, header=None, help="", version="", log=""):
    """Write the program. Gives a function that reads how it was last started: its argv, env and cwd."""
    path.parent.mkdir(parents=True, exist_ok=True)
    record = path.with_name(f"{path.name}.started.json")
    spec = {
        "routes": routes or {},
        "header": header,
        "--help": help,
        "--version": version,
        "log": log,
        "record": str(record),
    }
    path.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {str(ROOT)!r})\n"
        f"from tests.support.stand_in import main\nmain({spec!r})\n"
    )
    path.chmod(0o755)
    return lambda: json.loads(record.read_text())


def main(spec):
    argv = sys.argv[1:]
    if argv[-1] in ("--help", "--version"):
        return print(spec[argv[-1]])
    if argv[-1] == os.devnull:
        sys.exit(spec["log"])
    Path(spec["record"]).write_text(
        json.dumps({"argv": argv, "env": dict(os.environ), "cwd": str(Path.cwd())})
    )
    print(spec["log"], flush=True)
    port = argv[argv.index("--port") + 1] if "--port" in argv else os.environ["OLLAMA_HOST"].split(":")[1]
    with serve_routes(spec["routes"], port=int(port), header=spec["header"]):
        threading.Event().wait()
