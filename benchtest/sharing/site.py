"""The public table: one static page, made from the standard runs in a folder of datasets."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchtest.errors import InputError
from benchtest.files import write_atomic
from benchtest.models.names import base_name
from benchtest.reports.html_report import document, table_html, terms_html
from benchtest.sharing.board_table import board_table
from benchtest.sharing.ranks import Sample, boards, samples_of
from benchtest.sharing.validate import check_dataset, dataset_folders
from benchtest.text import grouped

_TITLE = "Which server is fastest?"
_ABOUT = (
    "<p>Every row is benchtest's standard run: the seconds that a server takes over the same coding agent's "
    "session. Only rows that did the same work on the same kind of machine share a table.</p>"
)
_PICKERS = "".join(
    f'<label>{name}<select id="{name.lower()}"></select></label>' for name in ("Chip", "Memory", "Model")
)
_ADDING = (
    "<pre>benchtest run --standard --framework llamacpp --framework mlxlm\n"
    "benchtest share RUN_ID --user YOUR_GITHUB_NAME</pre><p>The second prints the steps for a pull request. "
    "Figures are recomputed from each run's calls, which catches edits "
    "but cannot prove that it took place.</p>"
)


@dataclass(frozen=True)
class Site:
    page: Path
    runs: int
    """The standard runs that gave a row."""
    left_out: dict[str, tuple[str, ...]]
    """The problems of each dataset that does not validate."""


def build_site(source: Path, output: Path) -> Site:
    folders, page = dataset_folders(source), output / "index.html"
    if page.is_file() and f"<title>{_TITLE}".encode() not in page.read_bytes():
        raise InputError(f"{page} is another page, which this would replace. Give --output another folder.")
    with ProcessPoolExecutor() as pool:  # nearly all the time goes on validation
        read = list(pool.map(_read, folders))
    samples = [sample for own, _ in read for sample in own]
    write_atomic(page, _page(samples))
    left_out = {
        folder.name: problems for folder, (_, problems) in zip(folders, read, strict=True) if problems
    }
    return Site(page, len({sample.run_id for sample in samples}), left_out)


def _read(folder: Path) -> tuple[list[Sample], tuple[str, ...]]:
    checked = check_dataset(folder, with_verdicts=False)
    contributor = checked.manifest.contributor if checked.manifest else ""
    return [sample for run in checked.runs for sample in samples_of(run, contributor)], checked.problems


def _page(samples: Sequence[Sample]) -> str:
    choices, terms = [], {}
    for (chip, ram_gib, _), own in sorted(grouped(samples, lambda sample: sample.choice).items()):
        tables = [board_table(board) for board in boards(own)]
        terms.update(
            {column.label: column.help for table in tables for column in table.columns if column.help}
        )
        picks = [
            chip,
            f"{ram_gib} GB" if ram_gib else "Unknown",
            min(base_name(s.result.who.model) for s in own),
        ]
        choices.append({"picks": picks, "runs": len(own), "html": "".join(map(table_html, tables))})
    has_mac = any((sample.machine.os or "").startswith("macOS") for sample in samples)
    body = [f'<header><p class="brand">benchtest</p><h1>{_TITLE}</h1></header>{_ABOUT}']
    if not has_mac:
        body.append(
            '<p class="caution">There are no results from a Mac yet. <a href="#add">Add the first.</a></p>'
        )
    script = Path(__file__).with_name("site.js").read_text(encoding="utf-8")
    if choices:
        data = json.dumps(choices).replace("<", "\\u003c")
        body += [
            f'<div class="pickers">{_PICKERS}</div><div id="tables" aria-live="polite"></div>',
            "<noscript>The tables need JavaScript.</noscript>",
            f'<script type="application/json" id="choices">{data}</script><script>{script}</script>',
            f"<h2>Terms</h2>{terms_html(list(terms.items()), 'terms')}",
        ]
    body.append(f'<h2 id="add">Add your machine</h2>{_ADDING}')
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return document(_TITLE, body, f"; script-src 'sha256-{digest}'")
