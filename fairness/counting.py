"""Turns a caller's DataFrame into the shapes that the statistics read."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .blind_spots import MOST_CAUSES
from .cells import coded, number_cells
from .data import IGNORED, UNKNOWN, Bools, Counts, Excluded, Floats, Ints, quarter_of, week_of
from .errors import FairkeepError
from .groupings import MOST_GROUPS, MOST_VALUES
from .labels import as_favorable, as_groups, label_key
from .metrics.scores import median
from .numbers import as_numbers
from .tolerance import MOST_ATTRIBUTES, Tolerance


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


def _row_weights(frame: pd.DataFrame, count: str | None) -> Ints | None:
    """How many decisions each row stands for, where a column says so."""
    if count is None:
        return None
    n = as_numbers(column(frame, count))
    if not ((n >= 0) & (n == n.round())).all() or n.sum() > 2**53:
        raise FairkeepError(f"the column {count!r} must hold whole numbers of decisions, 0 or more")
    return n.astype(np.int64)


def _attributes(
    pool: ThreadPoolExecutor,
    frame: pd.DataFrame,
    groups: str | Sequence[str],
    weights: Ints | None,
    bands: Mapping[str, Sequence[float]] | None = None,
    missing: Sequence[str] | None = None,
) -> dict[str, Future[pd.Categorical]]:
    """Starts reading each attribute."""
    names = [groups] if isinstance(groups, str) else list(dict.fromkeys(groups))
    edges = {label_key(name): edges for name, edges in (bands or {}).items()}
    if not names:
        raise FairkeepError("name at least one column of groups")
    if strays := set(edges) - set(map(label_key, names)):
        raise FairkeepError(f"there are bands for {min(strays)!r}, which is not a group; add it")

    def read(name: str, values: pd.Series) -> pd.Categorical:
        cuts = edges.get(label_key(name))
        return as_groups(
            values, weights=weights, bands=cuts, missing=missing, most=MOST_VALUES, attribute=True
        )

    return {name: pool.submit(read, name, column(frame, name)) for name in names}


@dataclass(frozen=True)
class CountedFrame:
    """A frame's rows, split by whether they hold a decision."""

    counts: Counts
    """One row for each of the frame's rows that is `decided`."""
    decided: Bools
    excluded: list[Excluded]
    ignored: int


def counted(
    frame: pd.DataFrame,
    tolerance: Tolerance,
    *,
    groups: str | Sequence[str],
    decision: str | None,
    favorable: object,
    unfavorable: object,
    ignore: object,
    outcome: str | None,
    favorable_outcome: object,
    unfavorable_outcome: object,
    count: str | None,
    segment: str | None,
    person: str | None,
    bands: Mapping[str, Sequence[float]] | None,
    day: NDArray[np.datetime64] | None = None,
    score: str | None = None,
    missing: Sequence[str] | None = None,
) -> CountedFrame:
    for name in tolerance.limits:
        if name.needs_outcomes and outcome is None:
            raise FairkeepError(f"the tolerance {name} needs an outcome column; name one")
    if person is not None and count is not None:
        raise FairkeepError("a row with a count is no single person; name only one of the two")
    weights = _row_weights(frame, count)

    def favorable_codes(
        name: str, good: object, bad: object, ignore: object = None
    ) -> NDArray[np.int8]:
        if good is None:
            raise FairkeepError(f"say which value of the column {name!r} is favorable")
        values = column(frame, name)
        return as_favorable(
            values, good, bad, ignore, column=name, missing=missing, weights=weights, each=True
        )

    n = np.ones(len(frame), dtype=np.int64) if weights is None else weights
    scores = None if score is None else as_numbers(column(frame, score))
    # Hashing the strings is most of an audit's work, and Arrow does it without the GIL.
    with ThreadPoolExecutor(MOST_ATTRIBUTES) as pool:
        labels = _attributes(pool, frame, groups, weights, bands, missing)
        if decision is not None:
            decided = favorable_codes(decision, favorable, unfavorable, ignore)
        elif scores is not None:
            decided = _beyond_median(scores, n, favorable, str(score))
        else:
            raise FairkeepError("name a decision column and its favorable value, or a score column")
        outcomes = (
            None
            if outcome is None
            else favorable_codes(outcome, favorable_outcome, unfavorable_outcome)
        )
    known = decided >= 0
    if decision is not None and not known.all() and not (decided == 0).any():
        raise FairkeepError(
            f"the column {decision!r} is favorable or empty, and never unfavorable; if empty "
            'means no, list "" as unfavorable'
        )
    day = np.broadcast_to(np.datetime64(0, "D"), len(frame)) if day is None else day
    first, weekly = n, None
    if person is not None:
        first, weekly = _firsts(column(frame, person).where(known), day)
    counts = Counts(
        day=day,
        groups=pd.DataFrame({name: read.result() for name, read in labels.items()}, copy=False),
        selected=decided == 1,
        outcome=outcomes,
        segment=None
        if segment is None
        else as_groups(column(frame, segment), weights=weights, missing=missing, most=MOST_GROUPS),
        score=scores,
        n=n,
        first=first,
        weekly=weekly,
    )
    if known.all():
        return CountedFrame(counts, known, [], 0)
    undecided = decided == UNKNOWN
    values = column(frame, decision or str(score))[undecided]
    excluded = _by_value(counts.take(undecided), values, missing)
    return CountedFrame(counts.take(known), known, excluded, int(n[decided == IGNORED].sum()))


def _by_value(rows: Counts, values: pd.Series, missing: Sequence[str] | None) -> list[Excluded]:
    """The rows with no decision, split by their value, since each value may mean something else."""
    codes = as_groups(values, missing=missing).codes.astype(np.int64)
    codes[codes >= 0] %= MOST_CAUSES
    empty = f"{values.name} is empty", "Fill it in, or say what a blank means."
    unlisted = f"{values.name} has a value that is not listed", "Say what that value means."
    return [
        Excluded(
            *(empty if code < 0 else unlisted), replace(rows.take(codes == code), score=None), False
        )
        for code in np.unique(codes)
    ]


def _beyond_median(scores: Floats, n: Ints, favorable: object, name: str) -> NDArray[np.int8]:
    if favorable not in ("low", "high"):
        raise FairkeepError(
            f"say which end of {name!r} is good for the person: give favorable as low or high"
        )
    scored = ~np.isnan(scores)
    middle = median(scores[scored], n[scored]) if n[scored].any() else 0
    selected = scores > middle if favorable == "high" else scores < middle
    return np.where(scored, selected, UNKNOWN).astype(np.int8)


def _firsts(people: pd.Series, day: NDArray[np.datetime64]) -> tuple[Ints, Ints]:
    """1 for a person's earliest row of each quarter, and of each week, and for a row with no id."""
    order = np.argsort(day, kind="stable")
    people, day = people.iloc[order], day[order]
    nobody, codes = people.isna() | people.isin([""]), pd.factorize(people)[0]
    first = np.empty((2, len(order)), dtype=np.int64)
    periods = quarter_of(day), week_of(day)
    for flags, period in zip(first, periods, strict=True):
        flags[order] = ~pd.Index(period * (len(order) + 1) + codes).duplicated() | nobody
    return first[0], first[1]


def condensed(counts: Counts) -> Counts:
    """One day's decisions with identical rows merged, and without their scores."""
    columns = [coded(values) for _, values in counts.groups.items()]
    columns.append((counts.selected.view(np.int8), 2))
    if counts.segment is not None:
        columns.append(coded(counts.segment))
    if counts.outcome is not None:
        columns.append((counts.outcome, 2))
    cell, example = number_cells(columns, len(counts))
    n = np.bincount(cell, counts.n).astype(np.int64)
    first = n if counts.first is counts.n else np.bincount(cell, counts.first).astype(np.int64)
    return replace(
        counts.take(example[n > 0]), n=n[n > 0], first=first[n > 0], weekly=None, score=None
    )
