"""`site` on 10,000 generated standard runs of the real size, and its page in a browser."""

from __future__ import annotations

import json
import random
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.support import Figure
from benchtest.codec import encode
from benchtest.config import Config
from benchtest.grading.browser.chromium import find_browser
from benchtest.sharing.site import build_site
from tests.support.runs import MACHINE, SERVERS
from tests.support.standard import standard_run, write_dataset

DATASETS, RUNS_EACH, CHIPS, MODELS = 1000, 10, 20, 25
PICK = """() => {
  const began = performance.now();
  show(["Chip 7, 12 cores"]);
  document.body.offsetHeight;
  return performance.now() - began;
}"""


def generate(root: Path, datasets: int) -> None:
    """Each server's run is made once, and the files differ from it in their text alone."""
    rng = random.Random(0)
    made = [
        standard_run({name: [6000 / tgs * rng.gauss(1, 0.02) for _ in range(4)]})
        for name, (tgs, _, _) in SERVERS.items()
        for _ in range(5)
    ]
    texts = [json.dumps(encode(run), indent=1) for run in made]
    for number in range(datasets):
        machine, model = (
            replace(MACHINE, chip=f"Chip {number % CHIPS}"),
            f"example/Model{rng.randrange(MODELS)}-8bit",
        )
        picks = {f"20260101-{number:06}-{n:04}": rng.randrange(len(made)) for n in range(RUNS_EACH)}
        outlines = (replace(made[pick], id=run_id, machine=machine) for run_id, pick in picks.items())
        cells = (
            tuple(replace(made[pick].cells[n], model=model, calls=(), detail=None) for n in range(3))
            for pick in picks.values()
        )
        folder = write_dataset(
            root,
            f"user{number}",
            [replace(r, cells=c) for r, c in zip(outlines, cells, strict=True)],
            f"user{number}",
        )
        for run_id, pick in picks.items():
            text = texts[pick].replace(made[pick].id, run_id).replace(MACHINE.chip, machine.chip)
            (folder / f"{run_id}.json").write_text(text.replace(made[pick].cells[0].model, model))


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        generate(source := Path(folder, "results"), DATASETS)
        began = time.perf_counter()
        for path in source.glob("*/*.json"):
            json.loads(path.read_bytes())
        parsed = time.perf_counter()
        site = build_site(source, Path(folder))
        took_s = time.perf_counter() - parsed
        text = f"{took_s:.0f} s, or {took_s / (parsed - began):.1f}× parsing their JSON"
        is_met = took_s < 60 and site.runs == DATASETS * RUNS_EACH
        yield Figure(f"building from {site.runs:,} runs", text, "under 60 s", is_met)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=find_browser(Config()).path).new_page()
            page.goto(site.page.as_uri())
            opened_ms = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
            picked_ms = page.evaluate(PICK)
        text = f"{opened_ms:.0f} ms to open, and {picked_ms:.0f} ms for a choice"
        title = f"its page of {site.page.stat().st_size / 2**20:.1f} MiB"
        yield Figure(title, text, "under 1 s and 100 ms", opened_ms < 1000 and picked_ms < 100)
