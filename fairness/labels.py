"""Reads group names and yes/no values the same way, however a log breaches them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .attributes import NO_AGE, group_key, in_one_band, is_category, is_no_answer
from .data import IGNORED, UNKNOWN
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
_MOST_VALUES_QUOTED = 12


def label_key(value: object) -> str:
    """A key for comparing labels, which ignores case, spacing and a closing full stop.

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
    attribute: bool = False,
) -> pd.Categorical:
    """One category per label, in its commonest spelling; NaN where the value is missing.

    `weights` says how many decisions each row stands for, `bands` cuts numbers at rising edges,
    and `missing` replaces the usual spellings of no value. More than `most` labels are refused.
    For a protected `attribute`, synonyms are one group and a declined answer is missing.
    """
    codes, distinct = _factorize(values)
    absent = _missing_keys(missing)
    declined = is_no_answer if attribute and missing is None else lambda key: False
    if bands is not None:
        return _banded(codes, distinct, bands, absent, declined, values.name)
    # Fail early where there are far too many values, before normalising each one.
    _refuse_many(len(distinct) // 100, most, values.name)
    own_keys = [label_key(value) for value in distinct]
    keys = [
        "" if key in absent or declined(key) else group_key(key) if attribute else key
        for key in own_keys
    ]
    known = sorted(set(keys) - {""})
    _refuse_many(len(known), most, values.name)

    # A word is preferred to its initial, so that the name does not change with their shares.
    spellings = [
        (key, len(own) == 1, _spelling(value))
        for key, own, value in zip(keys, own_keys, distinct, strict=True)
    ]
    uses = Counter(dict.fromkeys(spellings, 0))
    if sum(1 for key, _, _ in uses if key) > len(known):
        for spelling, n in zip(spellings, _rows_of(codes, distinct, weights), strict=True):
            uses[spelling] += n
    ranked = sorted(uses, key=lambda one: (one[1], -uses[one], one[2]), reverse=True)
    shown = {key: spelling for key, _, spelling in ranked}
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
    ignore: object = None,
    *,
    column: str,
    missing: Iterable[object] | None = None,
    weights: ArrayLike | None = None,
    each: bool = False,
) -> NDArray[np.int8]:
    """1 for a favorable value, 0 for an unfavorable one, IGNORED, or else UNKNOWN.

    The three lists may each be a single value, and "" in one stands for a blank. With no
    `unfavorable`, no is unfavorable beside yes, and so is the other value of a column that has
    two; several others are refused. A column of several values must hold a favorable one
    (`each`: all of them).
    """
    codes, distinct = _factorize(values)
    keys = [label_key(value) for value in distinct]
    # In a column of codes such as 0, 1, 2, the 1 is no "yes".
    coded = any(key not in ("0", "1") and _NUMBER.fullmatch(key) for key in keys)

    def meaning(value: object) -> str:
        key = label_key(value)
        return key if coded else _YES_NO.get(key, key)

    good = {meaning(value): value for value in _listed(favorable)}
    bad, ignored = ({*map(meaning, _listed(listed))} for listed in (unfavorable, ignore))
    meanings = [meaning(key) for key in keys]
    implied = {*map(meaning, opposites(favorable) or ())}
    if bad or implied & set(meanings):
        bad |= implied - ignored
    absent = _missing_keys(missing) - good.keys() - bad - ignored
    found = {m: value for m, value in zip(meanings, distinct, strict=True) if m not in absent}
    unlisted = found.keys() - good.keys() - bad - ignored

    def quoted(among: Iterable[str]) -> str:
        rows = Counter[str]()
        for m, n in zip(meanings, _rows_of(codes, distinct, weights), strict=True):
            rows[m] += n
        return quoted_values({_spelling(found[m]): rows[m] for m in among})

    unmatched = [value for key, value in good.items() if key not in found]
    if len(found) > 1 and unlisted and unmatched and (each or len(unmatched) == len(good)):
        raise FairkeepError(
            f"the favorable value {str(unmatched[0])!r} is not in the column {column!r}",
            f"; choose from {quoted(found)}",
        )
    if not bad and len(unlisted) > 1:
        raise FairkeepError(
            f"the column {column!r} has {len(unlisted):,} values beside the favorable one; say "
            "which are unfavorable, and which to ignore because they are no decision",
            f". They are {quoted(unlisted)}",
        )
    verdicts = dict.fromkeys(ignored, IGNORED) | dict.fromkeys(bad or unlisted, 0)
    verdicts |= dict.fromkeys(good, 1)
    return np.array([verdicts.get(m, UNKNOWN) for m in (*meanings, "")], np.int8).take(codes)


def quoted_values(rows: Mapping[str, float]) -> str:
    """A column's values for an error's quote, given the rows of each. Rare ones are counted."""
    if len(rows) > _MOST_VALUES_QUOTED:  # They may be ids.
        return f"its {len(rows):,} values"
    named = sorted(repr(text[:40]) for text, n in rows.items() if is_category(label_key(text), n))
    rare = len(rows) - len(named)
    return ", ".join([*named, *[f"{rare} that few rows hold"] * bool(rare)])


def _rows_of(codes: NDArray[np.integer], distinct: list[Any], weights: ArrayLike | None) -> Any:
    weights = None if weights is None else np.asarray(weights, dtype=float)
    return np.bincount(codes + 1, weights, len(distinct) + 1)[1:]


def _factorize(values: pd.Series) -> tuple[NDArray[np.integer], list[Any]]:
    """Each row's place among the distinct values, or -1 for a null."""
    if values.dtype in (np.bool_, np.int64) and len(values):
        numbers = values.to_numpy()
        if (ends := [numbers.min().item(), numbers.max().item()]) == [0, 1]:
            return numbers.astype(np.intp, copy=False), ends  # 0 and 1 are their own codes.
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
    return list(value) if pd.api.types.is_list_like(value) else [value] * (value is not None)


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


def _banded(
    codes: NDArray[np.integer],
    distinct: list[Any],
    edges: Sequence[float],
    absent: frozenset[str],
    declined: Callable[[str], bool],
    column: object,
) -> pd.Categorical:
    if not len(edges) or not all(low < high for low, high in pairwise(edges)):
        raise FairkeepError(f"the bands of {column!r} must rise, as in 25, 40, 65")
    given = pd.Series(distinct, dtype=object)
    numbers = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    numbers = numbers.copy()
    for at in np.flatnonzero(np.isnan(numbers)):
        numbers[at] = in_one_band(label_key(distinct[at]), edges)
    usable = np.isfinite(numbers)
    keys = map(label_key, distinct)
    if not usable.any() and any(key not in absent and not declined(key) for key in keys):
        raise FairkeepError(f"the column {column!r} holds no numbers; remove its bands")
    codes_for_none = [*absent, *filter(declined, NO_AGE)]
    usable &= ~np.isin(numbers, [float(key) for key in codes_for_none if _NUMBER.fullmatch(key)])
    marks = [f"{edge:.15g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(marks)]
    names = [f"under {marks[0]}", *between, f"{marks[-1]} and over"]
    return _recoded(codes, np.where(usable, np.searchsorted(edges, numbers, "right"), -1), names)
