"""Single values that a monitor keeps from one run to the next, written with its ledger entries."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from .published import from_json, to_json

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")


def remember(con: DuckDBPyConnection, name: str, value: object) -> None:
    con.execute("DELETE FROM memos WHERE name = ?", [name])
    con.execute("INSERT INTO memos VALUES (?, ?)", [name, to_json(value).decode()])


def recall(con: DuckDBPyConnection, name: str, kind: type[T]) -> T | None:
    row = con.execute("SELECT value FROM memos WHERE name = ?", [name]).fetchone()
    return from_json(kind, row[0]) if row else None
