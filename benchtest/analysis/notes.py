"""What a reader must know beside a verdict: what differed between the contestants, and what was left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from benchtest import units
from benchtest.analysis.counting import counts
from benchtest.analysis.entry import Entry, shared_parts
from benchtest.analysis.names import model_tails
from benchtest.analysis.ranking import Ranking
from benchtest.analysis.reasons import unranked, why_out
from benchtest.analysis.stats import ratio_of
from benchtest.chat.protocols.route import PROTOCOLS
from benchtest.option_values import option_text
from benchtest.records.run import Cell, Recipe
from benchtest.text import MOST_LISTED, grouped, listed

# Two rounds can give an interval whose ends are a billion times apart.
_WIDEST_TOLD = 1000


def unfairness(ranking: Ranking) -> Iterator[str]:
    """Differences that the user did not choose, and lossy ones. The sentence is what gets quoted."""
    handicaps = [(e.server, handicap) for e in ranking.usable for handicap in _recipe(e).handicaps]
    for framework, handicap in dict.fromkeys(handicaps):
        yield f"But {framework} {handicap.cause}. {handicap.fix}"
    yield from dict.fromkeys(said for entry in ranking.usable for said in _options_not_taken(entry))
    if (pair := ranking.closest) and pair.first.who.framework != pair.second.who.framework:
        yield from _differences(pair.first, pair.second, bool(handicaps))
    lossy = [(_recipe(e).setting(name), e.server) for e in ranking.usable for name in _recipe(e).lossy]
    for server, own in grouped(dict.fromkeys(lossy), lambda found: found[1]).items():
        settings = [setting for setting, _ in own]
        verb = "is" if len(settings) == 1 else "are"
        yield f"For {server}, {listed(settings, most=len(settings))} {verb} lossy: the answers may be worse."


def notes(ranking: Ranking, attempts: Sequence[Cell]) -> Iterator[str]:
    entries, speed = ranking.entries, ranking.criteria[-1]
    if len(ranking.leaders) > MOST_LISTED:
        yield f"Level: {', '.join(entry.name for entry in ranking.leaders)}."
    if (pair := ranking.closest) and pair.speed:
        if (bounds := pair.interval()) and pair.speed.estimate:
            ratio, low, high = map(units.times, (ratio_of(pair.speed.size), *bounds))
            span = (
                f"of {low} to {high}"
                if bounds[1] <= _WIDEST_TOLD * bounds[0]
                else "too wide to say anything,"
            )
            yield (
                f"Speed of {pair.first.name} over {pair.second.name}: {ratio}, with a "
                f"{units.percent(1 - pair.alpha)} confidence interval {span} "
                f"from {pair.speed.estimate.degrees + 1} paired rounds."
            )
        if any(entry.parts(speed).keys() - shared_parts(speed, pair.first, pair.second) for entry in entries):
            yield f"Speeds are for the work that {pair.first.name} and {pair.second.name} both did."
    yield from _weights([entry for entry in entries if entry.deliveries])
    cells = [cell for entry in entries for cell in entry.cells]
    if len(contexts := {cell.recipe.ctx_tokens for cell in cells if cell.recipe.ctx_tokens}) > 1:
        yield f"The context sizes differ: {listed([f'{size:,}' for size in sorted(contexts)])} tokens."
    if untimed := [entry for entry in ranking.usable if not entry.ranked(speed)]:
        yield f"Not ranked on speed: {unranked(speed, untimed)}."
    if left_out := Counter(sorted(why_out(cell) for cell in cells if not counts(cell))):
        yield f"Cells left out: {listed([f'{n} {cause}' for cause, n in left_out.most_common()])}."
    stand_for = {cell.slot: cell for cell in cells}
    others = [(cell, stand_for[cell.slot]) for cell in attempts if cell.slot in stand_for and counts(cell)]
    if ignored := [cell.id for cell, chosen in others if cell.attempt > chosen.attempt]:
        yield f"Not counted, as the model itself failed in an earlier attempt: {listed(ignored)}."
    if replaced := [cell.id for cell, chosen in others if cell.attempt < chosen.attempt]:
        yield f"Replaced by a later attempt, as the failure was not the model's: {listed(replaced)}."


def _recipe(entry: Entry) -> Recipe:
    return entry.deliveries[0].recipe


def _options_not_taken(entry: Entry) -> Iterator[str]:
    recipe = _recipe(entry)
    for name, value in recipe.options.items():
        said = recipe.reported.get(name)
        # A switch that is on may be reported by its kind, such as `mtp`.
        if (
            said not in (None, option_text(value))
            and value != "auto"
            and (value is not True or said == "off")
        ):
            yield f"But {entry.server} was given {recipe.setting(name)}, and ran with {said}."


def _differences(first: Entry, second: Entry, has_handicaps: bool) -> Iterator[str]:
    a, b = _recipe(first), _recipe(second)
    facts = {key: (a.reported[key], b.reported[key]) for key in sorted(a.reported.keys() & b.reported.keys())}
    chosen = {*a.options, *b.options, *["speculation"] * (a.draft_model != b.draft_model)}
    if a.framework_id == b.framework_id and a.options != b.options:
        chosen |= facts.keys()  # one program, so the rest follows from the options
    is_one_kind = a.framework_id is not None and (a.like or a.framework_id) == (b.like or b.framework_id)
    if is_one_kind and a.framework_version and b.framework_version:
        facts = {"version": (a.framework_version, b.framework_version), **facts}
    if has_handicaps and not (a.like or b.like):
        facts.pop("instruction_set", None)
    for key, (ours, theirs) in facts.items():
        if ours != theirs and key not in chosen:
            differing = f"{ours} for {first.who.framework}, and {theirs} for {second.who.framework}"
            yield f"They differ in {key.replace('_', ' ')}: {differing}."
    if a.protocol and a.protocol == b.protocol and a.translated != b.translated:
        translated, passed = (first, second) if a.translated else (second, first)
        yield (
            f"benchtest translated {PROTOCOLS[a.protocol].title} for {translated.who.framework}, "
            f"and passed it through to {passed.who.framework}."
        )
    if _have_other_weights(a, b):
        yield "They ran different weights, so this is not the frameworks alone."


def _have_other_weights(a: Recipe, b: Recipe) -> bool:
    pairs = ((a.model_fingerprint, b.model_fingerprint), (a.quantisation, b.quantisation))
    return next((ours != theirs for ours, theirs in pairs if ours and theirs), False)


def _weights(entries: Sequence[Entry]) -> Iterator[str]:
    weights = {(_recipe(e).model_fingerprint or e.who.model, _recipe(e).quantisation) for e in entries}
    if len(weights) < 2:
        return
    servings = grouped(entries, lambda entry: (entry.who.framework, entry.who.model))
    tails, described = model_tails(model for _, model in servings), []
    for (framework, model), (entry, *_) in servings.items():
        recipe = _recipe(entry)
        facts = [recipe.quantisation or "quantisation unknown"]
        facts += [units.size(recipe.weights_bytes)] if recipe.weights_bytes else []
        described.append(f"{framework} ran {tails[model]} ({', '.join(facts)})")
    yield f"The weights differ: {listed(described, most=12)}."
