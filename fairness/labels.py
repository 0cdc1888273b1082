"""Reads group names and yes/no values the same way, however a log spells them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .data import UNKNOWN
from .errors import FairkeepError

MISSING = frozenset(
    {"", "?", "-", "--", "na", "n/a", "n.a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "none"}
    | {"(null)", "(blank)", "missing", "unknown", "not provided", "not specified", "undisclosed"}
    | {"declined to answer", "decline to answer", "prefer not to say", "prefer not to answer"}
)
"""The keys that stand for no value, unless a caller lists its own."""

_YES_NO = {"yes": "1", "y": "1", "true": "1", "t": "1", "no": "0", "n": "0", "false": "0", "f": "0"}
_OPPOSITES = {"yes": "no", "y": "no", "true": "no", "no": "yes", "false": "yes"}
_NUMBER = re.compile(r"([+-]?)0*(\d+)(?:\.(\d*?)0*)?")
_MOST_VALUES_QUOTED = 8


def label_key(value: object) -> str:
    """What two spellings of one label share: case, spaces and a closing full stop do not count.

    >>> label_key(" Female"), label_key(1.0), label_key("01"), label_key(">50K.")
    ('female', '1', '1', '>50k')
    """
    text = _tidied(unicodedata.normalize("NFKC", str(value))).casefold().rstrip(".")
    if number := _NUMBER.fullmatch(text):
        sign, whole, fraction = number.groups()
        return sign.strip("+") + whole + (f".{fraction}" if fraction else "")
    return text


def as_groups(
    values: pd.Series,
    *,
    weights: ArrayLike | None = None,
    bands: Sequence[float] | None = None,
    missing: Iterable[object] | None = None,
    most: int | None = None,
) -> pd.Categorical:
    """One category per label, in its commonest spelling; NaN where the value is missing.

    `weights` says how many decisions each row stands for, `bands` cuts numbers at rising edges,
    and `missing` replaces the usual spellings of no value. More than `most` labels are refused.
    """
    codes, distinct = _factorize(values)
    absent = _missing_keys(missing)
    if bands is not None:
        return _banded(codes, distinct, bands, absent, values.name)
    # Far past the limit, spare the work of telling spellings apart.
    _refuse_many(len(distinct) // 100, most, values.name)
    keys = [label_key(value) for value in distinct]
    known = sorted(set(keys) - absent)
    _refuse_many(len(known), most, values.name)

    spellings = [_spelling(value) for value in distinct]
    uses = Counter(dict.fromkeys(zip(keys, spellings, strict=True), 0))
    if len(uses) > len(set(keys)):
        weights = None if weights is None else np.asarray(weights, dtype=float)
        rows = np.bincount(codes + 1, weights, len(distinct) + 1)[1:]
        for key, spelling, n in zip(keys, spellings, rows, strict=True):
            uses[key, spelling] += n
    shown = dict(sorted(uses, key=lambda pair: (-uses[pair], pair[1]), reverse=True))
    place = {key: number for number, key in enumerate(known)}
    return _recoded(codes, [place.get(key, -1) for key in keys], [shown[key] for key in known])


def opposites(favorable: object) -> tuple[str, ...] | None:
    """Where yes is favorable, no is unfavorable and pending is not. None for other words."""
    found = {_OPPOSITES.get(label_key(value), "") for value in _listed(favorable)}
    return None if "" in found else tuple(sorted(found))


def as_favorable(
    values: pd.Series,
    favorable: object,
    unfavorable: object = None,
    *,
    column: str,
    missing: Iterable[object] | None = None,
    each: bool = False,
) -> NDArray[np.int8]:
    """1 for a favorable value, 0 for another, and UNKNOWN for a missing one.

    `favorable` and `unfavorable` are a value or a list. Where `unfavorable` is given, a value in
    neither is UNKNOWN, as is a third value beside yes and no.
    A column of several values must hold a favorable one (`each`: all of them).
    """
    codes, distinct = _factorize(values)
    keys = [label_key(value) for value in distinct]
    # In a column of codes such as 0, 1, 2, the 1 is no "yes".
    coded = any(key not in ("0", "1") and _NUMBER.fullmatch(key) for key in keys)

    def meaning(value: object) -> str:
        key = label_key(value)
        return key if coded else _YES_NO.get(key, key)

    good = {meaning(value): value for value in _listed(favorable)}
    bad = None if unfavorable is None else {meaning(value) for value in _listed(unfavorable)}
    meanings = [meaning(key) for key in keys]
    if bad is None and (implied := {*map(meaning, opposites(favorable) or ())}) & set(meanings):
        bad = implied
    absent = _missing_keys(missing) - set(good) - (bad or set())
    found = {m: value for m, value in zip(meanings, distinct, strict=True) if m not in absent}
    unmatched = [value for key, value in good.items() if key not in found]
    explained = bad is not None and bad >= set(found)
    if len(found) > 1 and unmatched and (each or len(unmatched) == len(good)) and not explained:
        # A column of many values may be one of ids, which no message quotes.
        held = ", ".join(sorted(repr(_spelling(value)) for value in found.values()))
        choice = held if len(found) <= _MOST_VALUES_QUOTED else f"its {len(found):,} values"
        raise FairkeepError(
            f"the favorable value {str(unmatched[0])!r} is not in the column {column!r}; "
            f"choose from {choice}"
        )
    verdicts = [
        1 if m in good else UNKNOWN if m in absent or (bad is not None and m not in bad) else 0
        for m in meanings
    ]
    return np.array([*verdicts, UNKNOWN], dtype=np.int8).take(codes)


def _factorize(values: pd.Series) -> tuple[NDArray[np.integer], list[Any]]:
    """Each row's place among the distinct values, or -1 for a null."""
    if values.dtype in (np.bool_, np.int64) and len(values):
        numbers = values.to_numpy()
        if (ends := [numbers.min().item(), numbers.max().item()]) == [0, 1]:
            return numbers.astype(np.intp, copy=False), ends  # They are their own places.
    common = values.iloc[:: len(values) // 500 + 1] if values.dtype == object else ()
    common = list({value: None for value in common if isinstance(value, str)})
    if not common:
        codes, distinct = pd.factorize(values)
        return codes, distinct.tolist()
    # Looking Python's strings up uses their cached hashes, and takes half the time.
    codes = pd.Index(common, dtype=object).get_indexer(pd.Index(values, dtype=object, copy=False))
    rare = np.flatnonzero(codes < 0)
    rare_codes, distinct = pd.factorize(values.iloc[rare])
    codes[rare] = np.where(rare_codes < 0, -1, rare_codes + len(common))
    return codes, common + distinct.tolist()


def _listed(value: Any) -> list[object]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _missing_keys(missing: Iterable[object] | None) -> frozenset[str]:
    return MISSING if missing is None else frozenset({"", *map(label_key, missing)})


def _tidied(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())  # Fixed-width exports pad with NUL.


def _spelling(value: object) -> str:
    text = _tidied(str(value))
    return label_key(text) if "." in text and _NUMBER.fullmatch(text) else text


def _refuse_many(labels: int, most: int | None, column: object) -> None:
    if most is not None and labels > most:
        raise FairkeepError(
            f"the column {column!r} has more than {most:,} distinct values; name a column of "
            "groups, or give bands if it holds numbers"
        )


def _recoded(codes: NDArray[np.integer], places: ArrayLike, names: list[str]) -> pd.Categorical:
    lookup = np.append(places, -1).astype(np.min_scalar_type(-len(names) - 2))
    return pd.Categorical.from_codes(
        lookup.take(codes), pd.Index(names, dtype="str"), validate=False
    )


def _open_ended(key: str, edges: Sequence[float]) -> float:
    """A number in the band that holds all of "65+" or "<25"; NaN where no one band does."""
    if top := re.fullmatch(r"[>≥]=? ?(\d+)|(\d+) ?(?:\+|(?:and|or) (?:over|older))", key):
        return edges[-1] if int(top[1] or top[2]) >= edges[-1] else np.nan
    bottom = re.fullmatch(r"(?:<|under) ?(\d+)", key)
    return edges[0] - 1 if bottom and int(bottom[1]) <= edges[0] else np.nan


def _banded(
    codes: NDArray[np.integer],
    distinct: list[Any],
    edges: Sequence[float],
    absent: frozenset[str],
    column: object,
) -> pd.Categorical:
    if not len(edges) or not all(low < high for low, high in pairwise(edges)):
        raise FairkeepError(f"the bands of {column!r} must rise, as in 25, 40, 65")
    given = pd.Series(distinct, dtype=object)
    numbers = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    numbers = numbers.copy()
    for at in np.flatnonzero(np.isnan(numbers)):
        numbers[at] = _open_ended(label_key(distinct[at]), edges)
    usable = np.isfinite(numbers)
    if not usable.any() and any(label_key(value) not in absent for value in distinct):
        raise FairkeepError(f"the column {column!r} holds no numbers; remove its bands")
    usable &= ~np.isin(numbers, [float(key) for key in absent if _NUMBER.fullmatch(key)])
    marks = [f"{edge:.15g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(marks)]
    names = [f"under {marks[0]}", *between, f"{marks[-1]} and over"]
    return _recoded(codes, np.where(usable, np.searchsorted(edges, numbers, "right"), -1), names)
