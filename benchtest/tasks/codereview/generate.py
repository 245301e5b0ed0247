"""The module that the model is given."""

from benchtest.tasks.codereview import pool


def inputs(seed: int) -> dict[str, str]:
    return {"shop.py": pool.source(pool.planted(seed))}
