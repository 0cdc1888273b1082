"""Divides the rows since a change into parts to fit on, choose on and test on."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from ..data import UNKNOWN, Decisions
from .proposal import Part

_TEST_SHARE = 0.4
_CHOOSE_SHARE = 0.45
"""The choose part's share of the rows that are not in the test part."""


def since_change(decisions: Decisions, since: date | None) -> Decisions:
    """The rows from that day on, one for each person, by day and shuffled within a day.

    A person in two parts would leak between them, and repeats in one part would inflate evidence.
    Within a day ids may be sorted by anything, the group included, so their order is not kept.
    """
    rows = np.arange(len(decisions))
    if since is not None:
        rows = rows[decisions.day >= np.datetime64(since)]
    if decisions.person is not None:
        people = pd.Series(decisions.person[rows])
        rows = rows[(~people.duplicated(keep="last") | people.isna()).to_numpy()]
    rows = np.random.default_rng(0).permutation(rows)
    return decisions.take(rows[np.argsort(decisions.day[rows], kind="stable")])


def matured(rows: Decisions, until: date | None) -> tuple[Decisions, int]:
    """Blanks unmatured outcomes, and counts the rows up to the last day with an outcome."""
    if rows.outcome is None:
        return rows, 0
    known = rows.outcome != UNKNOWN
    if until is not None:
        known &= rows.day <= np.datetime64(until)
    count = int(rows.day.searchsorted(rows.day[known][-1], "right")) if known.any() else 0
    return replace(rows, outcome=np.where(known, rows.outcome, UNKNOWN).astype(np.int8)), count


@dataclass(frozen=True)
class Split:
    """Three consecutive parts of the first `rows` rows. Only the last `fresh` may be tested on."""

    rows: int
    fresh: int

    @classmethod
    def of(cls, decisions: Decisions, rows: int, tested_until: date | None) -> Self:
        if tested_until is None:
            return cls(rows, rows)
        return cls(rows, int((decisions.day[:rows] > np.datetime64(tested_until)).sum()))

    def grown(self, more: int, most: int) -> Self:
        rows = min(self.rows + more, max(most, self.rows))
        return replace(self, rows=rows, fresh=min(self.fresh + more, rows))

    @property
    def test_rows(self) -> int:
        return min(self.fresh, round(_TEST_SHARE * self.rows))

    @property
    def choose_rows(self) -> int:
        return round(_CHOOSE_SHARE * (self.rows - self.test_rows))

    @property
    def fit(self) -> slice:
        return slice(0, self.choose.start)

    @property
    def choose(self) -> slice:
        return slice(self.test.start - self.choose_rows, self.test.start)

    @property
    def test(self) -> slice:
        return slice(self.rows - self.test_rows, self.rows)

    @property
    def seen(self) -> slice:
        """All that may be looked at before the test."""
        return slice(0, self.test.start)

    @property
    def pending(self) -> slice:
        """Later rows, whose outcomes are not in yet."""
        return slice(self.rows, None)

    def parts(self, rows: Decisions) -> tuple[Part, ...]:
        def described(name: str, part: slice) -> Part:
            days = rows.day[part]
            known = 0 if rows.outcome is None else int((rows.outcome[part] != UNKNOWN).sum())
            return Part(name, days[0].item(), days[-1].item(), len(days), known)

        named = {"fit": self.fit, "choose": self.choose, "test": self.test}
        return tuple(described(name, part) for name, part in named.items())
