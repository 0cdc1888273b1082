"""The sums of probabilities and amounts that the counts hold beside each cell's size.

Each is a list, the upper triangle of a matrix row by row. With `p` for the probabilities, or else
the number 1, the products are the sums of `p p'`, and the moments those of `v v'` for
`v = [*p, amount, *controls]`, less the products. A cell's rows all have them, or none does.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from ..fairness.arrow import pc
from ..fairness.data import Counts, Floats
from ..fairness.probabilities import by_probability
from ..settings import Monitor
from .ingest.feeds import amount_fields, probability_field
from .metadata import StoreMetadata
from .readers.probabilities import AREA_BAND, probability_column
from .store import double, quoted

UNUSED = "reasons for unused amounts"
WILD, UNCONTROLLED = "the amount or a control is wild", "a control is missing"


@dataclass(frozen=True)
class SumColumns:
    """Where one monitor's sums come from, and where they are kept."""

    groups: tuple[str, ...]
    amounts: tuple[str, ...]
    """The stored amount, and then its controls."""
    banded: bool

    @classmethod
    def of(cls, monitor: Monitor) -> Self:
        field, amounts = probability_field(monitor), amount_fields(monitor)
        names = tuple(each.name for each in amounts)
        return cls(field.groups if field else (), names, bool(monitor.bisg))

    @property
    def probabilities(self) -> list[str]:
        return list(map(probability_column, self.groups))

    # A list is named for its terms, so that one kept from other settings is never misread.
    @property
    def products(self) -> str:
        return f"sums of {', '.join(self.probabilities)}"

    @property
    def moments(self) -> str:
        return f"sums of {', '.join([*self.amounts, *self.probabilities])}"

    @property
    def keys(self) -> dict[str, str]:
        """The further columns that divide cells, with their types."""
        band = {AREA_BAND: "BIGINT"} if self.banded else {}
        return band | ({UNUSED: "VARCHAR"} if self.amounts else {})

    @property
    def lists(self) -> dict[str, list[tuple[int, int]]]:
        """For each list, the place in the matrix of each item."""
        lead = len(self.groups) or 1
        size = lead + len(self.amounts)
        pairs = [(i, j) for i in range(size) for j in range(i, size)]
        products = {self.products: [(i, j) for i, j in pairs if j < lead]} if self.groups else {}
        moments = {self.moments: [(i, j) for i, j in pairs if j >= lead]} if self.amounts else {}
        return products | moments

    @property
    def stored(self) -> dict[str, str]:
        return self.keys | dict.fromkeys(self.lists, "DOUBLE[]")

    def unused(self, fences: dict[str, list[float]]) -> str:
        """Why a row's amount is in no sum; NULL if it is, or if the row has none."""
        amount, *controls = map(quoted, self.amounts)
        lacking = " OR ".join(f"{name} IS NULL" for name in controls) or "false"
        wild = " OR ".join(
            f"{quoted(name)} NOT BETWEEN {double(low)} AND {double(high)}"
            for name in self.amounts
            for low, high in [fences.get(name, (-1e100, 1e100))]
        )
        return f"""CASE WHEN {amount} IS NULL THEN NULL
            WHEN {lacking} THEN '{UNCONTROLLED}' WHEN {wild} THEN '{WILD}' END"""

    def has_amount(self, fences: dict[str, list[float]]) -> str:
        return f"({quoted(self.amounts[0])} IS NOT NULL AND {self.unused(fences)} IS NULL)"

    def summed(self, metadata: StoreMetadata) -> list[str]:
        """What to select from single rows, when grouping by all. See `packed`."""
        parts = [quoted(AREA_BAND)] * self.banded
        terms = [
            *(map(quoted, self.probabilities) if self.groups else "1"),
            *map(quoted, self.amounts),
        ]
        present = {}
        if self.groups:
            present[self.products] = f"{terms[0]} IS NOT NULL"
        if self.amounts:
            parts.append(f"{self.unused(metadata.fences)} AS {quoted(UNUSED)}")
            present[self.moments] = self.has_amount(metadata.fences)
        for at, (name, pairs) in enumerate(self.lists.items()):
            items = ", ".join(f"coalesce(fsum({terms[i]} * {terms[j]}), 0)" for i, j in pairs)
            parts += [f"{present[name]} AS has_{at}", f"[{items}] AS list_{at}"]
        return parts

    def pooled(self) -> list[str]:
        """The same, from cells."""
        parts = list(map(quoted, self.keys))
        for at, (name, pairs) in enumerate(self.lists.items()):
            items = ", ".join(f"fsum({quoted(name)}[{k + 1}])" for k in range(len(pairs)))
            parts += [f"{quoted(name)} IS NOT NULL AS has_{at}", f"[{items}] AS list_{at}"]
        return parts

    def packed(self, query: str) -> str:
        """The cells of a query that selects `summed` or `pooled`, in the store's columns."""
        if not (names := list(enumerate(self.lists))):
            return query
        working = ", ".join(f"has_{at}, list_{at}" for at, _ in names)
        lists = ", ".join(f"if(has_{at}, list_{at}, NULL) AS {quoted(name)}" for at, name in names)
        return f"SELECT * EXCLUDE ({working}), {lists} FROM ({query})"

    def names(self, metadata: StoreMetadata) -> tuple[str, ...]:
        """The groups of the probabilities, without a rest that nobody has."""
        return self.groups if metadata.has_rest or self.banded else self.groups[:-1]

    def added_to(self, counts: Counts, cells: pa.Table, metadata: StoreMetadata) -> Counts:
        """The counts of these cells with their sums, shared among the groups by probability."""
        if not self.lists:
            return counts
        names, lead = self.names(metadata), len(self.groups) or 1
        size = lead + len(self.amounts)
        matrix = np.zeros((len(cells), size, size))
        for name, pairs in self.lists.items():
            rows = np.flatnonzero(cells[name].is_valid().to_numpy())[:, None]
            items = _rounded(pc.list_flatten(cells[name]).to_numpy()).reshape(-1, len(pairs))
            i, j = np.transpose(pairs)
            matrix[rows, i, j] = matrix[rows, j, i] = items
        if self.groups:
            kept = np.r_[: len(names), lead:size]
            matrix, lead = matrix[:, kept[:, None], kept], len(names)
        else:
            matrix[:, 0, 0] = counts.n
        moments = None
        if self.amounts:
            moments = matrix * cells[self.moments].is_valid().to_numpy()[:, None, None]
        if not (attribute := counts.schema.proxied):
            return replace(counts, moments=moments)
        if self.banded:
            counts = replace(counts, band=cells[AREA_BAND].fill_null(-1).to_numpy())
        return by_probability(counts, attribute, names, matrix[:, :lead, :lead], moments)


def _rounded(sums: Floats) -> Floats:
    """To 13 digits, so that the order in which rows were added up does not show."""
    fraction, exponent = np.frexp(sums)
    return np.ldexp(np.round(fraction * 2.0**44), exponent - 44)
