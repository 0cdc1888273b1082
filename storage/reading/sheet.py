"""What every format is read into: the wanted columns, not yet interpreted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...fairness.errors import FairkeepError
from .arrow import pc

MAX_COLUMNS = 5_000


class MissingColumnError(FairkeepError):
    """The file lacks a wanted column."""


class UnusableFileError(FairkeepError):
    """The fault is the file's own, and not that of the settings."""


@dataclass(frozen=True)
class Request:
    """What to take from a file."""

    columns: tuple[str, ...] | None = None
    """All of them, if None."""
    header: tuple[str, ...] | None = None
    """The names of the file's columns, where it has none or they are to be replaced."""
    skip: int = 0
    """The lines that an earlier reading covered."""


@dataclass(frozen=True)
class Sheet:
    """A stretch of rows."""

    columns: dict[str, pa.Array]
    lines: NDArray[np.int64]
    """Where each row starts in the file, from 1."""
    broken: list[tuple[int, str]] = field(default_factory=list)
    """The lines that are no row at all, each with its cause."""
    delimiter: str = ""
    settled: int = 0
    """The lines so far that cannot change if the file grows."""
    open_end: tuple[str, ...] = ()
    """The column that ends an unfinished last line, and so may hold only part of its value."""


@lru_cache(maxsize=2 * MAX_COLUMNS)
def column_key(name: str) -> str:
    """What two spellings of a column's name share."""
    return re.sub(r"[\s_\-\ufeff]+", " ", name).strip().casefold()


def locate(names: Sequence[str], wanted: Sequence[str] | None) -> dict[str, list[int]]:
    """The places of each wanted column among `names`: several, where it is repeated."""
    if len(names) > MAX_COLUMNS:
        raise FairkeepError(f"it has more than {MAX_COLUMNS:,} columns; export fewer")
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if key := column_key(name):
            exact.setdefault(name.strip(), []).append(place)
            loose.setdefault(key, []).append(place)
    if wanted is None:
        return exact
    found = {name: exact.get(name) or loose.get(column_key(name), []) for name in wanted}
    if absent := [name for name, places in found.items() if not places]:
        raise MissingColumnError(_describe(absent, list(exact), len(absent) < len(found)))
    return found


def _describe(absent: list[str], names: list[str], is_header: bool) -> str:
    cause = f"it has no column {', '.join(map(repr, absent[:8]))}"
    if close := get_close_matches(absent[0], names, n=1):
        return f"{cause}; did you mean {close[0]!r}?"
    # Where nothing matched, the supposed header may be a row about a person.
    if not is_header:
        return f"{cause}; correct that or, with no header row, name its columns with header = [...]"
    return f"{cause}; its columns are {', '.join(names[:20])}{', ...' * (len(names) > 20)}"


def one_copy(name: str, copies: Sequence[pa.Array]) -> pa.Array:
    """The column `name`, which a file may repeat so long as the copies agree."""
    if len(copies) > 1:
        first, *others = (pc.utf8_trim_whitespace(copy.cast(pa.string())) for copy in copies)
        if not all(first.equals(other) for other in others):
            raise FairkeepError(
                f"the column {name!r} is repeated with different values; rename one in the "
                "file, or name all its columns with header = [...]"
            )
    return copies[0]
