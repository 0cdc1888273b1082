"""The words that application forms and regulatory files use for protected attributes.

Every function takes a `label_key`.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from math import inf, nan

_SYNONYMS = {
    "male": ("m", "man", "men"),
    "female": ("f", "woman", "women"),
    "non binary": ("nonbinary",),
    "yes": ("y", "true"),
    "no": ("n", "false"),
    "white": ("caucasian",),
    "black or african american": ("black", "african american"),
    "hispanic or latino": ("hispanic", "latino"),
    "not hispanic or latino": ("not hispanic", "non hispanic"),
    "american indian or alaska native": ("american indian or alaskan native", "native american"),
    "native hawaiian or other pacific islander": ("native hawaiian or pacific islander",),
    "two or more races": ("multiracial", "2 or more races"),
    "asian": (),
    "middle eastern or north african": (),
    "métis": (),
    "joint": (),
    "other": (),
}
_STANDARD = {word: name for name, words in _SYNONYMS.items() for word in (name, *words)}

_NO_ANSWER = re.compile(
    r"\b(do ?n[o']?t (wish|want|care) to|(prefer|prefers|choose|chose|rather) not|opt(ed)? out"
    r"|declined?|refused|withheld|free form text only|no (answer|response|data|information)"
    r"|not (available|applicable|provided|specified|reported|disclosed|stated|collected|recorded"
    r"|known|given|answered|declared|identified|indicated|selected)"
    r"|did not (answer|disclose|identify|respond|self identify|specify)"
    r"|unk|un(known|available|reported|specified|declared|disclosed))\b"
)
NO_AGE = ("8888", "9999")
"""HMDA's codes."""

_RANGE = re.compile(r"(\d+) ?(?:[-–—]|to) ?(\d+)")
_FROM = re.compile(r"(>=|≥|>|over|above) ?(\d+)|(\d+) ?(?:\+|(?:and|or) (?:over|older|above))")
_UP_TO = re.compile(r"(<=|≤|<|under|below|less than) ?(\d+)|(\d+) (?:and|or) (?:under|younger)")

FEWEST_ROWS = 5
"""Text that fewer rows share may be a name in the wrong column."""


def group_key(key: str) -> str:
    """A key that is equal for synonyms, and for the same list of groups in any order.

    >>> group_key("m"), group_key("african-american"), group_key("white;asian")
    ('male', 'black or african american', 'asian;white')
    """
    words = re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", key)
    if words in _STANDARD:
        return _STANDARD[words]
    parts = [part.strip() for part in re.split(r"[;|]", words)]
    return ";".join(sorted({_STANDARD.get(part, part) for part in parts if part})) or key


def is_no_answer(key: str) -> bool:
    """Whether the words say that the attribute was not given, as "Race Not Available" does."""
    return key in NO_AGE or bool(_NO_ANSWER.search(re.sub(r"[-_]", " ", key).replace("’", "'")))


def is_category(key: str, rows: float) -> bool:
    """Whether a value that this many rows share may be shown: it cannot point to one person."""
    return rows >= FEWEST_ROWS or len(key) <= 2 or group_key(key) in _SYNONYMS


def in_one_band(key: str, edges: Sequence[float]) -> float:
    """A number in the band that holds all of "25-34", "65+" or "<25"; NaN where no band does."""
    key = re.sub(r" ?(years?( old)?|yrs?)\b|^aged? ", "", key)
    if span := _RANGE.fullmatch(key):
        low, high = int(span[1]), int(span[2])
    elif top := _FROM.fullmatch(key):
        low, high = int(top[2] or top[3]) + (top[1] in (">", "over", "above")), inf
    elif bottom := _UP_TO.fullmatch(key):
        low, high = -inf, int(bottom[2] or bottom[3]) - (bottom[1] not in ("<=", "≤", None))
    else:
        return nan
    if bisect_right(edges, low) != bisect_right(edges, high):
        return nan
    return high if low == -inf else low
