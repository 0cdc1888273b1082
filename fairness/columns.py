"""Which columns of a caller's DataFrame mean what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import pandas as pd

from .errors import FairkeepError
from .labels import label_key
from .tolerance import Tolerance

_CONFLICTS = {
    ("person", "count"): "a row with a count is no single person",
    ("top", "count"): "a row with a count has no single rank",
    ("decision", "stages"): "stages take the place of a decision",
    ("decision", "top"): "the top ranks take the place of a decision",
    ("probabilities", "bisg"): "one attribute at most has probabilities",
    ("weight", "probabilities"): "probabilities cannot be weighted",
    ("weight", "bisg"): "probabilities cannot be weighted",
    ("weight", "score"): "scores cannot be weighted",
}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """`audit` explains each."""

    groups: str | Sequence[str] = ()
    decision: str | None = None
    favorable: object = None
    unfavorable: object = None
    ignore: object = None
    outcome: str | None = None
    favorable_outcome: object = None
    unfavorable_outcome: object = None
    count: str | None = None
    weight: str | None = None
    score: str | None = None
    top: int | None = None
    segment: str | None = None
    person: str | None = None
    bands: Mapping[str, Sequence[float]] | None = None
    missing: Sequence[str] | None = None
    reference: Mapping[str, object] | None = None
    probabilities: Mapping[str, Mapping[str, str]] | None = None
    bisg: Mapping[str, str] | None = None
    amount: str | None = None
    favorable_amount: str | None = None
    controls: Sequence[str] = ()
    stages: Sequence[Mapping[str, Any]] = ()

    @property
    def has_decisions(self) -> bool:
        return bool(self.decision or self.stages or self.score) or not self.amount

    @property
    def proxied(self) -> str | None:
        return "race" if self.bisg else next(iter(self.probabilities or ()), None)

    def check(self, tolerance: Tolerance) -> None:
        for names, why in _CONFLICTS.items():
            if all(getattr(self, name) for name in names):
                raise FairkeepError(f"{why}; name only one of {' and '.join(names)}")
        if len(self.probabilities or ()) > 1:
            raise FairkeepError("one attribute at most has probabilities; audit each by itself")
        if self.controls and not self.amount:
            raise FairkeepError("controls are for an amount; name one")
        if self.top is not None and (not self.score or self.top < 1):
            raise FairkeepError(
                "top is how many are selected, 1 or more, by a score or rank column"
            )
        for name in tolerance.limits:
            if name.needs_outcomes and self.outcome is None:
                raise FairkeepError(f"the tolerance {name} needs an outcome column; name one")
            if not (self.amount if name.of_amounts else self.has_decisions):
                needs = "an amount" if name.of_amounts else "a decision"
                raise FairkeepError(f"the tolerance {name} needs {needs} column; name one")


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, or else the one that differs only in case or spaces."""
    # The search below reads every header, which for wide frames is most of a decision's time.
    if frame.columns.is_unique and name in frame.columns:
        return frame[name]
    headers = list(frame.columns)
    places = [at for at, header in enumerate(headers) if header == name] or [
        at for at, header in enumerate(headers) if label_key(header) == label_key(name)
    ]
    if not places:
        close = get_close_matches(str(name), [str(header) for header in headers], n=1)
        fix = f"did you mean {close[0]!r}?" if close else "check the name against the header"
        raise FairkeepError(f"there is no column {name!r}; {fix}")
    first, *copies = (frame.iloc[:, at] for at in places)
    if not all(first.equals(copy) for copy in copies):
        raise FairkeepError(f"two columns named {name!r} differ; remove or rename one")
    return first
