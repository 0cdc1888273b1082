"""Turns a sheet into typed rows, and sets aside the bad ones with their causes."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...fairness.data import UNKNOWN, Missing
from ...fairness.errors import FairkeepError
from ...fairness.labels import label_key
from .arrow import flags, pc
from .sheet import Sheet
from .times import Clock
from .values import read_ids, read_labels, read_numbers
from .vocabulary import Vocabulary

_QUOTED_FROM = 5
"""A value that fewer rows share may be a name in the wrong column, so no message quotes it."""


class Kind(StrEnum):
    ID = "id"
    TIME = "time"
    LABEL = "label"
    NUMBER = "number"
    FEATURE = "feature"


@dataclass(frozen=True)
class Field:
    """A column of the source, and how it is stored."""

    name: str
    column: str
    kind: Kind
    required: bool = False
    most: int | None = None
    """The most distinct labels allowed."""
    told: Vocabulary | None = None
    strict: bool = False
    """Whether a value that `told` does not know makes its row bad."""

    @property
    def stored(self) -> dict[str, str]:
        """The store's columns for this field, with their types."""
        match self.kind:
            case Kind.TIME:
                return {self.name: "TIMESTAMP", "instant": "TIMESTAMP"}
            case Kind.FEATURE:
                # Which of the two a feature is shows only over many rows, so both are kept.
                return {self.name: "DOUBLE", f"text of {self.name}": "VARCHAR"}
            case _:
                return {self.name: "DOUBLE" if self.kind is Kind.NUMBER else "VARCHAR"}

    def limit(self, labels: list[str] | pa.Array) -> None:
        if not self.most or len(labels) <= self.most:
            return
        if len(set(map(label_key, labels[: 20 * self.most]))) > self.most:
            raise FairkeepError(
                f"the column {self.column!r} has more than {self.most:,} distinct values; name a "
                "column of categories, or give bands if it is an attribute that holds numbers"
            )


@dataclass(frozen=True)
class Batch:
    """Good rows in the store's columns, and the lines of bad ones by cause."""

    rows: pa.Table
    bad: dict[str, NDArray[np.int64]]


def typed_rows(sheet: Sheet, fields: tuple[Field, ...], clock: Clock, missing: Missing) -> Batch:
    columns: dict[str, pa.Array] = {"line": pa.array(sheet.lines)}
    faults: dict[str, pa.Array] = {}
    for field in fields:
        values, name = sheet.columns[field.column], field.column
        match field.kind:
            case Kind.ID:
                ids, faults[f"{name} was rounded, as by a spreadsheet"] = read_ids(
                    values, name, missing
                )
                read = [ids]
            case Kind.TIME:
                read = clock.read(values)
                faults[f"{name} is not a date"] = read[0].is_null()
            case Kind.LABEL:
                read = [read_labels(values, name, sheet.delimiter)]
                field.limit(read[0].dictionary)
                faults |= _unknown_labels(read[0], field)
            case Kind.NUMBER:
                numbers, words = read_numbers(values, name, missing, sheet.delimiter)
                read, faults[f"{name} is not a number"] = [numbers], words.is_valid()
            case Kind.FEATURE:
                read = read_numbers(values, name, missing, sheet.delimiter)
        if field.required and read[0].null_count:
            empty = faults.get(cause := f"{name} is empty")
            faults[cause] = pc.or_kleene(read[0].is_null(), False if empty is None else empty)
        columns |= zip(field.stored, read, strict=True)

    bad = {
        cause: np.array([line for line, why in sheet.broken if why == cause])
        for cause in dict.fromkeys(cause for _, cause in sheet.broken)
    }
    good = np.ones(len(sheet.lines), dtype=bool)
    for cause, fault in faults.items():
        if fault.true_count and (rows := flags(fault) & good).any():
            bad[cause] = sheet.lines[rows]
            good &= ~rows
    table = pa.table(columns)
    return Batch(table if good.all() else table.filter(good), bad)


def _unknown_labels(labels: pa.DictionaryArray, field: Field) -> dict[str, pa.Array]:
    if not field.told or not (field.strict or field.required):
        return {}
    values = labels.dictionary.to_pylist()
    unknown = [at for at, value in enumerate(values) if field.told.verdict(value) == UNKNOWN]
    if len(unknown) == len(values) > 1:
        field.told.check(values)
    places: dict[str, list[int]] = {}
    for at in unknown:
        if field.told.is_missing(values[at]):
            cause = f"{field.column} is empty" if field.required else ""
        else:
            common = pc.equal(labels.indices, at).true_count >= _QUOTED_FROM
            value = f" {values[at].strip()[:40]!r}" if common else ""
            cause = f"{field.column} has a new value{value} (list it as favorable or unfavorable)"
        places.setdefault(cause, []).append(at)
    return {
        cause: pc.is_in(labels.indices, pa.array(at, pa.int32()))
        for cause, at in places.items()
        if cause
    }
