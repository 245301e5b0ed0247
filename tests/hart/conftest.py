import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from tests.support.scripted import ScriptedServer
from tests.support.system import ROOT


@dataclass
class Ran:
    status: int
    events: list
    requests: list

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def reason(self):
        assert self.events[-1]["type"] == "done"
        return self.events[-1]["reason"]

    def told(self, number):
        """The last message of a request."""
        return self.requests[number]["messages"][-1]["content"]


class Hart:
    """Runs hart in its own process, against a scripted server."""

    def __init__(self, folder):
        self.work, self.state = folder / "work", folder / "state"
        self.work.mkdir()

    def start(self, server, *args):
        argv = [sys.executable, ROOT / "hart/hart.py", "--base-url", server.url, "--model", "m", "--json"]
        argv += ["--workspace", self.work, "--state-dir", self.state, *args]
        return subprocess.Popen(
            list(map(str, argv)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def finish(self, process, server):
        stdout, stderr = process.communicate()
        assert stderr == ""
        return Ran(process.returncode, [json.loads(line) for line in stdout.splitlines()], server.requests)

    def __call__(self, *replies, task="Build a page.", args=()):
        with ScriptedServer(*replies) as server:
            return self.finish(self.start(server, task, *args), server)

    def read(self, name):
        return (self.work / name).read_bytes().decode()


@pytest.fixture
def hart(tmp_path):
    return Hart(tmp_path)
