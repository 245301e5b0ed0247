"""Warns where a server's context cannot hold an agent's first request."""

from collections.abc import Iterator, Mapping, Sequence

from benchtest.frameworks.endpoint import stated_context
from benchtest.harnesses.base import Harness
from benchtest.machine.facts import Install
from benchtest.meter.text import estimate_tokens
from benchtest.orchestrator.planning.inventory import Inventory
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.text import grouped

# Tokenizers differ, and an agent that cannot reply has gained nothing by fitting.
MIN_SPARE_TOKENS = 1024


def context_warnings(
    cells: Sequence[ScheduledCell],
    harnesses: Mapping[str, tuple[Harness, Install]],
    shared_tokens: int,
    inventory: Inventory,
    keys: Mapping[str, str],
) -> Iterator[str]:
    """`shared_tokens` is the run's context, which is taken for that of an endpoint that does not say."""
    agent_cells = (cell for cell in cells if harnesses[cell.harness][0].opening_tokens)
    for spec, own in grouped(agent_cells, lambda cell: cell.server).items():
        stated = stated_context(spec.endpoint, keys) if spec.endpoint else None
        ctx_tokens = stated or spec.ctx_tokens or shared_tokens
        for harness_id, its in grouped(own, lambda cell: cell.harness).items():
            harness = harnesses[harness_id][0]
            needed = harness.opening_tokens + max(
                map(estimate_tokens, {c.task.info.prompt or "" for c in its})
            )
            if ctx_tokens >= needed + MIN_SPARE_TOKENS:
                continue
            enough = 2 ** (needed * 3 // 2).bit_length()
            model = None if spec.endpoint else inventory.weights(spec)[0]
            if stated:
                fix = f"Start that server with a context of {enough} or more"
            elif model and model.max_ctx_tokens and model.max_ctx_tokens < needed + MIN_SPARE_TOKENS:
                fix = f"The model takes {model.max_ctx_tokens:,} at most, so choose another"
            else:
                fix = f"Raise the context to {enough} or more (--ctx, or under Settings)"
            yield (
                f"{harness.name}'s first request is about {round(needed, -2):,} tokens, which leaves no "
                f"room in the context of {ctx_tokens:,} that {spec.name} has with {spec.model_id}. {fix}, "
                "or use a harness with a shorter prompt, such as hart."
            )
