"""Keeps the rows that meet a DuckDB condition.

A column is read as whatever the condition compares it with, and never as its cells suggest, so a
row gets the same answer in any format and any batch.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from ...fairness.arrow import flags, pc
from ...fairness.errors import FairkeepError
from ...fairness.numbers import without_missing
from .batches import RawBatch
from .numbers import NumberParser
from .timestamps import TimestampParser
from .values import normalized

_NUMBER, _TEXT, _TIME = pa.float64(), pa.string(), pa.timestamp("us")
_FUNCTIONS = {
    **dict.fromkeys(("lower", "upper", "trim", "length", "left", "right", "substring"), _TEXT),
    **dict.fromkeys(("starts_with", "ends_with", "contains", "regexp_matches"), _TEXT),
    **dict.fromkeys(("~~", "!~~", "~~*", "!~~*", "||"), _TEXT),
    **dict.fromkeys(("abs", "round", "floor", "+", "-", "*", "/", "%"), _NUMBER),
    **dict.fromkeys(("year", "quarter", "month", "day"), _TIME),
}
"""With the type of their columns. None depends on anything but the row."""
_CASTS = {"VARCHAR": _TEXT, "TEXT": _TEXT, "DATE": _TIME, "TIMESTAMP": _TIME}
_COMPARISONS = ("COMPARISON", "BETWEEN")
_SYNTAX = {*_COMPARISONS, "CONJUNCTION", "OPERATOR", "CAST", "TYPE", "CONSTANT", "COLUMN_REF"}

SyntaxNode = dict[str, Any]


@dataclass(frozen=True)
class RowFilter:
    query: str
    """Gives a boolean for each row of the table `given`, whose columns are named by number."""
    inputs: tuple[tuple[str, pa.DataType], ...]
    """The source's column for each of those, and the type that it is read as."""
    texts: tuple[str, ...]
    """The texts in the condition. A cell that is one of them does not count as missing."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name, _ in self.inputs))

    def apply(
        self, batches: Iterable[RawBatch], numbers: NumberParser, times: TimestampParser
    ) -> Iterator[RawBatch]:
        """One file's batches without the other rows. Lines that could not be parsed stay bad."""
        parsers = {name: replace(times, column=name) for name in self.columns}
        parsers[times.column] = times
        for batch in batches:
            if not len(batch.lines):
                yield batch
                continue
            if times.column and not times.order:
                with suppress(FairkeepError):  # The other rows may show the order of the dates.
                    times.read(batch.columns[times.column])
            given = []
            for name, kind in self.inputs:
                values = batch.columns[name]
                if kind == _TIME:
                    given.append(parsers[name].read(values)[0])
                elif kind == _NUMBER:
                    given.append(_numbers(values, name, batch.delimiter, numbers))
                else:
                    text = normalized(values, name).cast(_TEXT)
                    is_named = pc.is_in(pc.utf8_lower(text), pa.array(self.texts, _TEXT))
                    given.append(pc.if_else(is_named, text, without_missing(text, numbers.missing)))
            try:
                keep = self.evaluate(given)
            except duckdb.Error:  # Its message quotes the cell.
                raise FairkeepError("where cannot be computed for some row; correct it") from None
            columns = {name: values.filter(keep) for name, values in batch.columns.items()}
            yield replace(batch, columns=columns, lines=batch.lines[keep])

    def evaluate(self, columns: list[pa.Array]) -> np.ndarray:
        with _database().cursor() as con:
            con.register("given", pa.table({str(at): c for at, c in enumerate(columns)}))
            return flags(con.sql(self.query).to_arrow_table()[0].combine_chunks())


@cache
def row_filter(condition: str) -> RowFilter:
    """Checks a condition, without reading any row."""
    inputs: list[tuple[str, pa.DataType]] = []
    tree, template = _syntax(f"SELECT 1 WHERE {condition}"), _syntax("SELECT 1 WHERE 1")
    node = tree["statements"][0]["node"]
    where, node["where_clause"] = node.get("where_clause"), None
    template["statements"][0]["node"]["where_clause"] = None
    if tree != template:
        raise FairkeepError("where takes one condition and nothing after it, as in amount > 100")
    for part in _walk(where):
        if part["class"] not in _SYNTAX and part.get("function_name") not in _FUNCTIONS:
            what = part.get("function_name") or part["class"].lower()
            raise FairkeepError(f"where cannot use {what}; compare the log's columns with values")
    _bind(where, _NUMBER, inputs)
    if not inputs:
        raise FairkeepError("where names no column; write a condition such as amount > 100")
    node["select_list"] = [where]
    texts = (n["literal"].get("text", "").lower() for n in _walk(where) if "literal" in n)
    try:
        select = _call("json_deserialize_sql", json.dumps(tree)).removeprefix("SELECT ")
        found = RowFilter(f"SELECT ({select})::BOOLEAN FROM given", tuple(inputs), tuple(texts))
        found.evaluate([pa.nulls(1, kind) for _, kind in inputs])
    except duckdb.Error as error:
        raise _invalid(str(error)) from None
    return found


def _bind(node: SyntaxNode, kind: pa.DataType, inputs: list[tuple[str, pa.DataType]]) -> None:
    """Replaces each column by its number in `inputs`, where it is listed with its type."""
    if node["class"] == "COLUMN_REF":
        inputs.append((".".join(node["column_names"]), kind))
        node["column_names"] = [str(len(inputs) - 1)]
    elif node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
        kind = _NUMBER  # A column that stands alone holds yes and no.
    elif "NULL" in node["type"]:
        kind = _TEXT
    elif stated := next(filter(None, map(_stated_type, _walk(node))), None):
        kind = stated
    elif node["class"] in _COMPARISONS or "_IN" in node["type"]:
        raise FairkeepError(
            "where compares columns of no stated type; write a::DOUBLE > b, or ::DATE or ::TEXT"
        )
    for child in _children(node):
        _bind(child, kind, inputs)


def _stated_type(node: SyntaxNode) -> pa.DataType | None:
    match node:
        case {"literal": {"kind": "STRING", "text": text}}:
            return _TIME if re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?", text) else _TEXT
        case {"literal": {"kind": kind}} if "NULL" not in kind:
            return _NUMBER
        case {"type_expr": {"type_name": name}}:
            return _CASTS.get(name.upper(), _NUMBER)
    return _FUNCTIONS.get(node.get("function_name", ""))


def _children(part: Any) -> Iterator[SyntaxNode]:
    for value in part.values() if isinstance(part, dict) else part:
        if isinstance(value, dict) and "class" in value:
            yield value
        elif isinstance(value, dict | list):
            yield from _children(value)


def _walk(node: SyntaxNode) -> Iterator[SyntaxNode]:
    yield node
    for child in _children(node):
        yield from _walk(child)


def _numbers(values: pa.Array, column: str, delimiter: str, parser: NumberParser) -> pa.Array:
    """Yes counts as 1 and no as 0. Any other word is null, and so meets no comparison."""
    if values.type == pa.float32():  # Widened, 0.7 would not equal 0.7.
        values = values.cast(_TEXT)
    numbers, words = parser.read(values, column, delimiter)
    answers = pc.index_in(pc.utf8_lower(words), pa.array(["no", "yes", "n", "y"]))
    return pc.coalesce(numbers, pa.array([0.0, 1.0, 0.0, 1.0]).take(answers))


def _syntax(query: str) -> SyntaxNode:
    tree = json.loads(_call("json_serialize_sql", query))
    if tree["error"]:
        raise _invalid(tree["error_message"])
    return tree


def _invalid(message: str) -> FairkeepError:
    return FairkeepError(f"where is not a valid condition ({message.splitlines()[0]}); correct it")


def _call(function: str, text: str) -> str:
    with _database().cursor() as con:
        return con.execute(f"SELECT {function}(?)", [text]).fetchall()[0][0]


@cache
def _database() -> duckdb.DuckDBPyConnection:
    con = duckdb.connect(config={"enable_external_access": False, "threads": 1})
    return con.execute("SET GLOBAL default_collation = nocase")
