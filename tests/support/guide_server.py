"""A server that can do each job of the guide, quickly. Its one option only ever slows it."""

import sys
import threading
from pathlib import Path

MODEL = "granite-4.0-350m-Q8_0.gguf"
PAGE = "<!DOCTYPE html><html><body><h1>Hello, world</h1></body></html>"


def framework(slowness=1, caches=True, tally=""):
    """Its entry in config.json. Given a file to count in, it fails every second build by raw."""
    from tests.support.system import free_port

    settings = map(str, (slowness, caches, tally))
    return {
        "start_cmd": [sys.executable, __file__, "{port}", "{threads}", *settings],
        "options": {"threads": {"values": [2, 4]}},
        "model": MODEL,
        "port": free_port(),
    }


def main(port, threads, slowness, caches, tally):
    from tests.support.scripted import calls_tools, says
    from tests.support.sessions import caching
    from tests.support.stand_in import serve_routes

    gap_s = 0.0005 * int(slowness) * (1 if threads == "2" else 8)

    def page(_, prompt, cached):
        # As on llama-server, the template's opening is always cached, which shows that the count is true.
        return says(f"```html\n{PAGE}\n```", gap_s=gap_s, prompt=prompt, cached=max(cached, 3))

    builds = caching(0.00002, caches == "True", page)

    def is_unlucky():
        with Path(tally).open("a") as file:
            file.write("x")
            return file.tell() % 2

    def reply(request):
        if any(tool["function"]["name"] == "list" for tool in request.get("tools", ())):  # hart's
            is_written = any(message["role"] == "tool" for message in request["messages"])
            return (
                says("Done.")
                if is_written
                else calls_tools(("write", {"path": "index.html", "content": PAGE}))
            )
        is_raw = "current folder" not in str(request)  # as an agent is told
        return says("No.") if tally and is_raw and is_unlucky() else builds(request)

    routes = {"/v1/models": {"data": [{"id": MODEL}]}, "/props": {"build_info": f"b{slowness}"}}
    with serve_routes(routes, port=int(port), header="llama.cpp", reply=reply):
        threading.Event().wait()


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    main(*sys.argv[1:])
