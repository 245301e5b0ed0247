"""The settings that a search may try."""

from __future__ import annotations

import itertools
import math
import os
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from benchtest.frameworks.options import Option
from benchtest.option_values import OptionValue, option_text, options_text

Changes = tuple[tuple[str, OptionValue], ...]
"""The options that depart from the defaults, in the order of their declaration."""
DEFAULTS: Changes = ()

# Of a larger space, only this many combinations are weighed at once.
_MOST_WEIGHED = 500


@dataclass(frozen=True)
class Space:
    values: Mapping[str, Sequence[OptionValue]]
    """Of each option, without its default."""
    is_possible: Callable[[Changes], bool] = lambda _: True

    @property
    def size(self) -> int:
        return math.prod(len(values) + 1 for values in self.values.values())

    def singles(self) -> list[Changes]:
        """Each option's first value comes before any second one, in case the budget ends."""
        rows = itertools.zip_longest(
            *([((name, v),) for v in values] for name, values in self.values.items())
        )
        return [changes for row in rows for changes in row if changes and self.is_possible(changes)]

    def around(self, centre: Changes, rng: random.Random) -> list[Changes]:
        """All of a small space. Of a large one, the neighbours of `centre` and a sample of the rest."""
        choices = [(None, *values) for values in self.values.values()]
        if self.size <= _MOST_WEIGHED:
            picks = list(itertools.product(*choices))
        else:
            own = tuple(map(dict(centre).get, self.values))
            picks = [(*own[:n], value, *own[n + 1 :]) for n, values in enumerate(choices) for value in values]
            picks += [tuple(map(rng.choice, choices)) for _ in range(_MOST_WEIGHED)]
        found = (
            tuple((k, v) for k, v in zip(self.values, pick, strict=True) if v is not None) for pick in picks
        )
        return list(filter(self.is_possible, dict.fromkeys(found)))


def values_to_try(
    declared: Sequence[Option],
    named: Mapping[str, Sequence[OptionValue]],
    allows_lossy: bool,
    reported: Mapping[str, str],
) -> dict[str, list[OptionValue]]:
    """`named` are the user's own lists. `reported` is what the server said of itself as it ships."""

    def is_change(option: Option, value: OptionValue) -> bool:
        return value != option.default and option_text(value) != reported.get(option.name)

    def usual(option: Option) -> Sequence[OptionValue]:
        if option.name == "threads" and option.range:  # more than the machine has would only queue
            return [value for value in option.values if int(value) <= (os.cpu_count() or 1)]
        # A replay sends one request at a time, so it says nothing about slots.
        return () if option.is_slots else option.values

    found = {
        option.name: [
            value
            for value in named.get(option.name, usual(option))
            if is_change(option, value) and (allows_lossy or value not in option.lossy)
        ]
        for option in declared
    }
    return {name: values for name, values in found.items() if values}


def changes_text(changes: Changes) -> str:
    return options_text(dict(changes)) or "the defaults"
