"""The contract of every format's reader: a request in; raw batches, or an error, out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...fairness.errors import FairkeepError
from .columns import column_key, locate


class UnusableFileError(FairkeepError):
    """The file is at fault, not the settings."""


class AmbiguousError(FairkeepError):
    """A column's dates or numbers can be read in two ways, which another file may settle."""


class IncompleteFileError(UnusableFileError):
    """The file may still be being written."""

    @classmethod
    def damaged(cls) -> Self:
        return cls("it is damaged or still being written; it is read again when it changes")


@dataclass(frozen=True)
class ReadRequest:
    """Which columns and lines to read from a file."""

    columns: tuple[str, ...] | None = None
    """All of them, if None."""
    header: tuple[str, ...] | None = None
    """The names of the file's columns, where it has none or they are to be replaced."""
    skip: int = 0
    """The number of lines that an earlier run has read."""
    optional: tuple[str, ...] = ()
    """The columns that the file may lack."""

    def locate(self, names: Sequence[str]) -> dict[str, list[int]]:
        present = set(map(column_key, names))
        lacking = {name for name in self.optional if column_key(name) not in present}
        return locate(names, self.columns and [c for c in self.columns if c not in lacking])


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of the wanted columns, not yet cast to their types."""

    columns: dict[str, pa.Array]
    lines: NDArray[np.int64]
    """Where each row starts in the file, from 1."""
    bad_lines: list[tuple[int, str]] = field(default_factory=list)
    """The lines that could not be parsed, each with its cause."""
    delimiter: str = ""
    watermark: int = 0
    """The last line so far that cannot change if the file grows."""
    unfinished: bool = False
    """Whether it is a last line with no line end."""
    truncated_columns: tuple[str, ...] = ()
    """The column that ends an unfinished last line, and so may hold only part of its value."""
