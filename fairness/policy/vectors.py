"""Test vectors, by which a threshold policy's port to another language is checked."""

import math
from typing import Any

import pandas as pd

from .policy import Policy


def examples(policy: Policy) -> list[dict[str, Any]]:
    """Made-up rows on, just above and just below each threshold, with their decisions."""
    rows = []
    for rule in policy.thresholds:
        groups = {name: _raw(policy, name, rule.by.get(name)) for name in policy.attributes}
        for limit in (x for x in (rule.score, rule.draw_from) if x is not None):
            near = [math.nextafter(limit, -math.inf), math.nextafter(limit, math.inf)]
            for score in near + [limit] * (8 if rule.chance else 1):
                rows.append({**groups, policy.score_column: score})
    rows = [{policy.id_column: f"example-{n}", **row} for n, row in enumerate(rows)]
    decisions = policy.decide(pd.DataFrame(rows)).tolist() if rows else []
    return [{"row": row, "selected": made} for row, made in zip(rows, decisions, strict=True)]


def _raw(policy: Policy, name: str, group: str | None) -> str | float | None:
    """A value as a log would have it: for a band, a number inside."""
    if group is None or name not in policy.bands:
        return group
    first = group.split()[0]
    return policy.bands[name][0] - 1 if first == "under" else float(first)
