"""Seeded fuzzing of the run readers, and of everything that is then computed from what they accept.

BENCHTEST_FUZZ_ROUNDS makes it longer.
"""

import contextlib
import copy
import json
import os
import random

import jsonschema
import pytest

from benchtest.analysis.compare import compare
from benchtest.analysis.standing import decide, standings_of
from benchtest.codec import ShapeError, decode, encode
from benchtest.errors import InputError
from benchtest.records.run import Run
from benchtest.reports.export import MEDIA_TYPES, export
from benchtest.reports.results import changes_table
from benchtest.reports.sections import sections_of
from benchtest.sharing.audit import audit
from benchtest.sharing.manifest import manifest_of
from benchtest.sharing.schema import SCHEMAS, json_schema
from benchtest.store.history import list_runs, summary_of
from benchtest.store.run_files import open_file
from tests.support import runs
from tests.support.system import ROOT

ROUNDS = int(os.environ.get("BENCHTEST_FUZZ_ROUNDS", "150"))
NUMBERS = (0, -1, 1, 2, 2**53, -(2**53), 5e-324, 1e-8, 0.5, None)
TEXTS = ("", "a", "c001", "error", "timeout", "skipped", "looping", "speed", "suite", "\ud800", "../x", None)
ANYTHING = (*NUMBERS, *TEXTS, True, [], {}, [None], 1e300, 2**70)


def sample():
    cells = [runs.make_cell(n, "anchor", anchor=True, repeat=n) for n in (1, 2)]
    for repeat in (1, 2):
        for name, tgs in (("a", 50), ("b", 70)):
            n, own = len(cells), {"repeat": repeat}
            cells += [
                runs.make_cell(
                    n + 1, name, calls=runs.make_calls(tgs=tgs), works=runs.make_works(1, 1), **own
                ),
                runs.speed_cell(n + 2, name, tgs=tgs, depths=(512,), **own),
                runs.suite_cell(n + 3, name, [True, tgs > 60], **own),
                runs.replay_cell(n + 4, name, tgs=tgs, **own),
            ]
    return runs.make_run(cells)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, (dict, list)):
            yield from places(item[:2] if key == "calls" else item)


def mutated(text, rng, keep_types):
    """Some keys are changed wherever they occur, or most of those places, as a real fault would."""
    data = json.loads(text)
    spots = list(places(data))
    for _ in range(rng.randint(1, 6) if keep_types else 1):
        holder, key = rng.choice(spots)
        old, reach = holder[key], rng.choice((0, 0.5, 1)) if isinstance(key, str) else 0
        alike = {int: NUMBERS[:6], float: NUMBERS, str: TEXTS, bool: (True, False), list: ([],)}
        new = rng.choice(alike.get(type(old), (None,)) if keep_types else ANYTHING)
        for other, name in spots:
            if name == key and (other is holder or (keep_types and rng.random() < reach)):
                other[name] = copy.copy(new)
    if not keep_types and rng.random() < 0.3:
        holder, key = rng.choice([spot for spot in spots if isinstance(spot[1], str)])
        holder.update({"extra": 1}) if rng.random() < 0.3 else holder.pop(key)
    return data


def test_whatever_is_accepted_can_be_ranked_compared_and_exported(home):
    rng, original, accepted = random.Random(1), sample(), 0
    text = json.dumps(encode(original))
    for _ in range(ROUNDS):
        try:
            run = decode(Run, mutated(text, rng, keep_types=True), strict=False)
        except ShapeError:
            continue
        accepted += 1
        derived = (decide(run.cells), compare(original, run), compare(run, run), audit(run), summary_of(run))
        json.dumps(
            encode((derived, sections_of(run, standings_of(run)), changes_table(derived[1].changes))),
            allow_nan=False,
        )
        for file_format in MEDIA_TYPES.keys() - {"svg", "post"}:  # those are of a standard run
            export(run, file_format, home).encode()
    assert accepted > ROUNDS / 4


def test_damaged_bytes_and_rows_give_a_run_or_a_message(home):
    rng = random.Random(2)
    row = {"framework": "f", "harness": "pi", "status": "done", "latency": 1.5, "tgs": 2.5, "qa_score": 50}
    old = json.dumps({"ts": 1.5, "settings": {"cell_timeout_s": 1}, "results": [row, row]})
    ours = json.dumps(encode(runs.make_run([runs.make_cell()])))
    home.runs.mkdir()
    for number in range(ROUNDS):
        text, suffix = rng.choice(((old, "json"), (ours, "json"), (json.dumps(row), "jsonl")))
        data = bytearray(json.dumps(mutated(text, rng, keep_types=number % 3 == 0)).encode())
        for _ in range(rng.choice((0, 0, 3))):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(1, 3))
        path = home.runs / f"{number}.{suffix}"
        path.write_bytes(data)
        with contextlib.suppress(InputError):
            assert export(open_file(path), "html", home)
    statuses = [summary.status for summary in list_runs(home)]
    assert len(statuses) == ROUNDS and {"done", "damaged"} <= set(statuses)


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_published_schema_has_not_drifted(cli, name):
    published = json.loads((ROOT / f"docs/{name}.schema.json").read_bytes())
    jsonschema.Draft202012Validator.check_schema(published)
    fix = f"benchtest validate --schema {name} > docs/{name}.schema.json"
    assert published == cli.json("validate", "--schema", name), f"regenerate it: {fix}"


@pytest.mark.parametrize("name", SCHEMAS)
def test_validate_accepts_just_what_the_schema_does(name):
    rng, validator = random.Random(3), jsonschema.Draft202012Validator(json_schema(name))
    run, outcomes = sample(), set()
    for number in range(ROUNDS):
        small = runs.make_run([run.cells[2 + number % 4]])
        data = encode(small if name == "run" else manifest_of([small], "octo", ""))
        data = mutated(json.dumps(data), rng, keep_types=False) if number > 3 else data
        try:
            is_ours = bool(decode(SCHEMAS[name], data))
        except ShapeError:
            is_ours = False
        assert is_ours == validator.is_valid(data), data
        assert is_ours or number > 3
        outcomes.add(is_ours)
    assert outcomes == {True, False}
