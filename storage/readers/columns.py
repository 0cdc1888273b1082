"""Matches the column names in the settings to those in a source."""

import re
from collections.abc import Sequence, Sized
from difflib import get_close_matches
from functools import lru_cache

import pyarrow as pa

from ...fairness.arrow import pc
from ...fairness.errors import FairkeepError

MAX_COLUMNS = 5_000


class MissingColumnError(FairkeepError):
    """The file lacks a wanted column."""


@lru_cache(maxsize=2 * MAX_COLUMNS)
def column_key(name: str) -> str:
    """A column's name without differences of case, spaces, `_` and `-`."""
    return re.sub(r"[\s_\-\ufeff]+", " ", name).strip().casefold()


def limit_columns(names: Sized) -> None:
    if len(names) > MAX_COLUMNS:
        raise FairkeepError(f"it has more than {MAX_COLUMNS:,} columns; export fewer")


def locate(names: Sequence[str], wanted: Sequence[str] | None) -> dict[str, list[int]]:
    """The positions of each wanted column among `names`: several, where it is repeated."""
    limit_columns(names)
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


def deduplicated_column(name: str, copies: Sequence[pa.Array]) -> pa.Array:
    """The column `name`, which a file may repeat so long as the copies agree."""
    if len(copies) > 1:
        first, *others = (pc.utf8_trim_whitespace(copy.cast(pa.string())) for copy in copies)
        if not all(first.equals(other) for other in others):
            raise FairkeepError(
                f"the column {name!r} is repeated with different values; rename one in the "
                "file, or name all its columns with header = [...]"
            )
    return copies[0]
