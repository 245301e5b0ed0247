"""A server's share of a cell's recipe: what is really in effect, and None for what is unknown."""

from dataclasses import replace

from benchtest.frameworks import options
from benchtest.frameworks.adapter import Command, SelfReport
from benchtest.frameworks.base import Framework
from benchtest.frameworks.inspection import Loaded, Sighting
from benchtest.frameworks.server import LaunchSpec
from benchtest.frameworks.warmup import Terms
from benchtest.home import Home
from benchtest.records.run import STATE, Recipe
from benchtest.redaction import is_secret


def of_spec(spec: LaunchSpec, home: Home | None = None) -> Recipe:
    """What is known even of a server that did not start. With `home`, it names the log."""
    model = spec.model
    return Recipe(
        framework_id=spec.framework_id,
        quantisation=model.quantisation if model else None,
        weights_bytes=model.size_bytes if model else None,
        model_fingerprint=(model.fingerprint or None) if model else None,
        server_log=home.relative(spec.log_path) if home and spec.log_path.exists() else None,
    )


def observed(recipe: Recipe, sighting: Sighting, loaded: Loaded, terms: Terms, *notes: str) -> Recipe:
    """With what a server showed of itself while it was warmed up."""
    return replace(
        recipe,
        framework_version=sighting.version,
        quantisation=recipe.quantisation or loaded.quantisation,
        speculation=loaded.speculation,
        ctx_tokens=loaded.ctx_tokens,
        warmup_s=terms.answer.duration_s,
        notes=tuple(dict.fromkeys((*notes, *terms.notes))),
    )


def reported(recipe: Recipe, report: SelfReport) -> Recipe:
    return replace(
        recipe,
        reported=report.facts,
        handicaps=report.handicaps,
        speculation=recipe.speculation if report.speculation is None else report.speculation,
        notes=(*recipe.notes, *report.notes),
    )


def of_started(framework: Framework, spec: LaunchSpec, command: Command, seen: Recipe) -> Recipe:
    """`command` has its keys hidden already."""
    adapter, state = framework.built_in, str(spec.state_dir)
    keeps_cache = command.keeps_cache or not (adapter and adapter.switches_cache)
    overridden = framework.config.env.keys() - options.variables(framework.options, spec.options).keys()
    recipe = replace(
        seen,
        like=framework.config.like,
        arguments=tuple(argument.replace(state, STATE) for argument in command.argv),
        environment={k: v.replace(state, STATE) for k, v in command.env.items() if k not in overridden},
        configured=(
            *["start_cmd"] * bool(framework.config.start_cmd),
            *sorted(name for name in overridden if not is_secret(name)),
        ),
        handicaps=(*command.handicaps, *seen.handicaps),
        draft_model=spec.draft.id if spec.draft else None,
        ctx_tokens=seen.ctx_tokens or (spec.ctx_tokens if adapter or framework.uses("ctx") else None),
        prompt_cache=adapter.has_cache and (spec.prompt_cache or keeps_cache) if adapter else None,
    )
    return replace(recipe, notes=(*command.notes, *_departures(framework, spec, recipe), *seen.notes))


def _departures(framework: Framework, spec: LaunchSpec, recipe: Recipe) -> list[str]:
    """Where the server differs from the spec."""
    notes = []
    if recipe.ctx_tokens not in (None, spec.ctx_tokens):
        notes.append(
            f"The server's context is {recipe.ctx_tokens:,} tokens, not the run's {spec.ctx_tokens:,}."
        )
    if not spec.prompt_cache and recipe.prompt_cache is not False:
        notes.append(f"benchtest cannot turn off {framework.name}'s prompt cache.")
    if framework.config.env:
        notes.append(f"config.json also sets {', '.join(sorted(framework.config.env))}.")
    return notes
