"""The real `serve` process, a plain HTTP client for it, and a browser to look at it with."""

import contextlib
import http.client
import json
import subprocess
import tempfile
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect, sync_playwright

from benchtest.config import Config
from benchtest.grading.browser.chromium import find_browser
from tests.support.fake_server import start_cmd
from tests.support.system import eventually

PATIENCE_MS = 90_000
NO_BROWSER = "/no/such/browser"
HELLO = (
    '<!DOCTYPE html><html><head><title>Hello</title></head><body><h1 id="title">Hello, world</h1>'
    "<button onclick=\"document.getElementById('title').textContent = 'Clicked'\">Press</button>"
    "</body></html>"
)


def configure(home, **config):
    """Artifacts are not checked unless a test asks for it with `browser=None`: that takes seconds each."""
    home.config.write_text(json.dumps({"browser": NO_BROWSER, **config}))


def fake(*options, **config):
    """A framework's entry in config.json."""
    return {"start_cmd": start_cmd("--say", f"```html\n{HELLO}\n```", *options), **config}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json["error"]


class Dashboard:
    def __init__(self, cli, port=0):
        with contextlib.ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("w+"))
            self.process = cli.start("serve", "--no-browser", "--json", "--port", port, stderr=self._log)
            self._files = stack.pop_all()
        lines = []
        while (line := self.process.stdout.readline()).rstrip() not in ("}", ""):
            lines.append(line)
        said = json.loads("".join([*lines, line]))
        self.address, self.port, self.artifact_port = said["url"], said["port"], said["artifact_port"]
        self.url = f"http://127.0.0.1:{self.port}/"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._files, self.process:
            self.process.terminate()
            try:
                self.process.wait(30)
            except subprocess.TimeoutExpired:
                self.process.kill()
                raise
            assert "Traceback" not in self.stderr, self.stderr

    @property
    def stderr(self):
        self._log.seek(0)
        return self._log.read()

    @contextlib.contextmanager
    def opened(self, method, path, body=None, headers=(), port=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, data, {"Content-Type": "application/json", **dict(headers)})
            with connection.getresponse() as response:
                yield response

    def ask(self, *args, **options):
        with self.opened(*args, **options) as response:
            return Answer(response.status, response.headers, response.read())

    def get(self, path):
        return self._fine(self.ask("GET", path))

    def post(self, path, body=None):
        return self._fine(self.ask("POST", path, body or {}))

    def finished(self, run_id, timeout_s=60):
        eventually(lambda: not self.get("/api/live?after=0")["running"], timeout_s)
        return self.get(f"/api/runs/{run_id}")

    def job_done(self):
        return eventually(lambda: (job := self.get("/api/job"))["state"] != "running" and job, 120)

    @staticmethod
    def _fine(answer):
        assert answer.status == 200, answer.body
        return answer.json


@pytest.fixture
def dashboard(cli, home):
    configure(home)
    with Dashboard(cli) as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    install = find_browser(Config())
    if not install.found:
        pytest.skip(install.problem)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=install.path)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """Any script error or breach of the page's policy fails the test."""
    faults = []

    def heard(message):
        is_ours = "/outputs/" not in message.location["url"]
        if message.type == "error" and is_ours and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with contextlib.closing(browser.new_context(viewport={"width": 1440, "height": 900})) as context:
        context.set_default_timeout(PATIENCE_MS)
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(error.stack))
        opened.on("console", heard)
        yield opened
    assert faults == []


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def visit(page, dashboard, place):
    """Open a view and wait until it has loaded."""
    page.goto("about:blank")
    page.goto(f"{dashboard.url}#{place}")
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator("main p.pulse")).to_have_count(0)


def open_form(page, dashboard):
    """New run, with all its choices."""
    visit(page, dashboard, "/new")
    if page.get_by_role("button", name="More choices").count():
        press(page, "More choices")
    expect(page.get_by_role("button", name="Choose for me")).to_be_visible()


def open_details(page):
    page.get_by_role("link", name="Details", exact=True).click()
    expect(page.locator("summary", has_text="Every cell")).to_be_visible()


def open_folds(page):
    """And those that they hold, which are made only then."""
    while page.locator("details:not([open])").count():
        page.evaluate(
            """() => Promise.all([...document.querySelectorAll("details:not([open])")].map(
              (node) => new Promise((done) => Object.assign(node, {open: true, ontoggle: done}))))"""
        )
    expect(page.locator("main p.pulse")).to_have_count(0)


def go_to(page, name):
    """By the page's own navigation, with no reload."""
    page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_be_visible()
