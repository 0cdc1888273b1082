"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable, Sequence


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """None becomes an empty cell, and text that starts like a formula gets an apostrophe."""
    out = io.StringIO()
    csv.writer(out).writerows(map(_cell, row) for row in (header, *rows))
    return out.getvalue()


def _cell(value: object) -> object:
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
