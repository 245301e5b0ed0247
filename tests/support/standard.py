"""Made-up standard runs of the real size, and datasets of them. Their numbers are no model's results."""

import json
from dataclasses import replace

from benchtest.analysis.standing import concluded
from benchtest.codec import encode
from benchtest.records.details import ReplayDetail
from benchtest.records.plan import Plan
from benchtest.records.standards import QUALITY, SESSION, SWEEP, TASKS, TIERS
from benchtest.sharing.manifest import manifest_of
from tests.support.runs import MACHINE, RECIPE, make_calls, make_cell, make_run, speed_cell, suite_cell

SMALL = TIERS["small"]


def _session(number, framework, time_s, **fields):
    calls = make_calls(
        16, tgs=1900 / (0.7 * time_s), pp=2800 / (0.3 * time_s), prompt_tokens=1000, output_tokens=1900
    )
    waits_s = sum(call.ttft_s for call in calls), sum(call.decode_s for call in calls)
    calling_s = sum(call.duration_s for call in calls)
    scaled_s = time_s - calling_s  # makes the time exact
    detail = ReplayDetail(
        same_work_s=time_s, prefill_s=waits_s[0], decode_s=waits_s[1] + scaled_s, scaled_s=scaled_s
    )
    return make_cell(
        number, framework, calls=calls, task=SESSION, qa=None, works=None, detail=detail, **fields
    )


def standard_run(
    sessions_s,
    run_id="20260101-120000-abcd",
    model="example/Synthetic-8B-8bit",
    machine=MACHINE,
    standard=SMALL,
    flags=(),
    **recipe,
):
    """`sessions_s` has each framework's times, round by round. `flags` are those of the rounds."""
    cells, fixed = (
        [],
        {"ctx_tokens": standard.settings.ctx_tokens, "max_tokens": standard.settings.max_tokens},
    )

    def fields(framework, task, **more):
        own = {
            "fingerprint": standard.fingerprints[task],
            "framework_id": framework,
            **fixed,
            **more,
            **recipe,
        }
        return {"model": model, "recipe": replace(RECIPE, **own)}

    for repeat, times_s in enumerate(zip(*sessions_s.values(), strict=True), 1):
        for name, time_s in zip(sessions_s, times_s, strict=True):
            own = flags[repeat - 1] if flags else ()
            cells.append(
                _session(len(cells) + 1, name, time_s, repeat=repeat, flags=own, **fields(name, SESSION))
            )
            if repeat == 1:
                cells.append(
                    speed_cell(len(cells) + 1, name, depths=standard.settings.depths, **fields(name, SWEEP))
                )
                answers, calls = (
                    [n % 5 > 0 for n in range(30)],
                    make_calls(44),
                )  # with the sweep's parallel ones
                cells.append(
                    suite_cell(
                        len(cells) + 1, name, answers, calls=calls, **fields(name, QUALITY, temperature=0)
                    )
                )
    plan = Plan(tasks=TASKS, settings=standard.settings, standard=standard.name)
    return concluded(make_run(cells, run_id, machine=machine, plan=plan, standard=standard.name))


def write_dataset(root, contributor, runs, name=None):
    folder = root / (name or f"{contributor}-{len(list(root.glob('*')))}")
    folder.mkdir(parents=True)
    (folder / "README.md").write_text("Made up.\n")
    for file, record in (("manifest", manifest_of(runs, contributor, "")), *((run.id, run) for run in runs)):
        (folder / f"{file}.json").write_text(json.dumps(encode(record), indent=1))
    return folder
