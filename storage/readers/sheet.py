"""What every format is read into: the wanted columns, not yet interpreted."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...fairness.arrow import pc
from ...fairness.errors import FairkeepError

MAX_COLUMNS = 5_000


class MissingColumnError(FairkeepError):
    """The file lacks a wanted column."""


class UnusableFileError(FairkeepError):
    """The fault is the file's own, and not that of the settings."""


class IncompleteFileError(UnusableFileError):
    """The file may still be being written."""

    @classmethod
    def damaged(cls) -> Self:
        return cls("it is damaged or still being written; it is read again when it changes")


@dataclass(frozen=True)
class ReadOptions:
    """What to take from a file."""

    columns: tuple[str, ...] | None = None
    """All of them, if None."""
    header: tuple[str, ...] | None = None
    """The names of the file's columns, where it has none or they are to be replaced."""
    skip: int = 0
    """The lines that an earlier reading covered."""
    optional: Collection[str] = ()
    """The columns that the file may lack."""

    def locate(self, names: Sequence[str]) -> dict[str, list[int]]:
        present = set(map(column_key, names))
        lacking = {name for name in self.optional if column_key(name) not in present}
        return locate(names, self.columns and [c for c in self.columns if c not in lacking])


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
    unfinished: bool = False
    """Whether it is a last line with no line end."""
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
        raise _missing_columns(absent, list(exact))
    return found


def _missing_columns(absent: list[str], names: list[str]) -> MissingColumnError:
    cause = f"it has no column {', '.join(map(repr, absent[:8]))}"
    # The supposed header may be a row about a person, so only a near miss with no digit is quoted.
    words = [name for name in names if not re.search(r"\d", name)]
    if close := get_close_matches(absent[0], words, n=1, cutoff=0.75):
        return MissingColumnError(cause, f"; did you mean {close[0]!r}?")
    return MissingColumnError(
        f"{cause}; correct that or, with no header row, name its columns with header = [...]"
    )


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
