"""Reads a column as ids, labels or numbers, whether the file typed it or left it as text."""

from functools import cache

import numpy as np
import pyarrow as pa

from ...fairness.data import Missing
from ...fairness.errors import FairkeepError
from ...fairness.labels import MISSING, label_key
from .arrow import flags, pc

_NO_TEXT = pa.scalar(None, pa.string())
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_POINT = r"^[+-]?(\d{1,3}(,\d{2,3})*,\d{3}|\d*)(\.\d+)?([eE][+-]?\d+)?$"
_COMMA = r"^[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?$"


def plain(values: pa.Array, column: str) -> pa.Array:
    """The column as numbers, times, booleans or trimmed text."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    kind = values.type
    if pa.types.is_nested(kind):
        raise FairkeepError(f"the column {column!r} holds lists; give each item its own column")
    if isinstance(kind, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if pa.types.is_decimal(kind):
        return _without_padding(values.cast(pa.string()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind):
        return values
    return values if kind == pa.bool_() else pc.utf8_trim_whitespace(values.cast(pa.string()))


def _without_padding(text: pa.Array) -> pa.Array:
    """Decimals as people write them: Arrow spells 7 as 7.0000000000, and 0 as 0E-10."""
    text = pc.replace_substring_regex(text, r"^0E-\d+$", "0")
    return pc.replace_substring_regex(text, r"^(-?\d+)(?:(\.\d*[1-9])0*|\.0*)$", r"\1\2")


def without_missing(text: pa.Array, missing: Missing) -> pa.Array:
    absent = pc.is_in(text, _spellings(missing))
    return pc.if_else(absent, _NO_TEXT, text) if absent.true_count else text


@cache
def _spellings(missing: Missing) -> pa.Array:
    keys = ["", *([*MISSING, "NaN", "NaT", "n.a.", "."] if missing is None else missing)]
    cases = (str, str.upper, str.title, str.capitalize)
    return pa.array(sorted({case(key) for key in keys for case in cases}), pa.string())


def read_ids(values: pa.Array, column: str, missing: Missing) -> tuple[pa.Array, pa.Array]:
    """Ids as text, every digit kept; and which of them a spreadsheet or a float has rounded."""
    values = plain(values, column)
    if pa.types.is_integer(values.type):
        return values.cast(pa.string()), pa.repeat(False, len(values))
    if pa.types.is_floating(values.type):
        exact = 2.0 ** (24 if values.type == pa.float32() else 53)
        whole = pc.and_(pc.less(pc.abs(values), exact), pc.equal(pc.floor(values), values))
        ids = pc.if_else(whole, values, None).cast(pa.int64()).cast(pa.string())
        return ids, pc.and_not(pc.is_finite(values), whole)
    ids = without_missing(values.cast(pa.string()), missing)
    if not pc.match_substring(ids, ".").true_count:
        return ids, pa.repeat(False, len(ids))
    rounded = pc.match_substring_regex(ids, r"^\d\.\d+[eE]\+\d+$")
    return pc.replace_substring_regex(ids, r"^(\d+)\.0+$", r"\1"), rounded


def read_labels(values: pa.Array, column: str, delimiter: str) -> pa.DictionaryArray:
    """Labels as the file spells them, each distinct one held once."""
    encoded = values if pa.types.is_dictionary(values.type) else None
    if encoded is None or pa.types.is_decimal(values.type.value_type):
        encoded = (
            values if values.type == pa.string() else plain(values, column)
        ).dictionary_encode()
    names = encoded.dictionary.cast(pa.string())
    if delimiter == ";":
        names = pc.replace_substring_regex(names, r"^(\s*-?\d+),(\d+\s*)$", r"\1.\2")
    return pa.DictionaryArray.from_arrays(encoded.indices.cast(pa.int32()), names, safe=False)


def read_numbers(
    values: pa.Array, column: str, missing: Missing, delimiter: str
) -> tuple[pa.Array, pa.Array]:
    """Finite numbers; and the text of the values that are neither numbers nor missing."""
    words = pa.nulls(len(values), pa.string())
    if values.type != pa.string():
        values = plain(values, column)
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.string())
    if values.type != pa.string():
        numbers = values.cast(pa.float64(), safe=False)
    elif delimiter == ";" or (numbers := cast_or_none(values, pa.float64())) is None:
        numbers, words = _spelt_numbers(plain(values, column), column, missing, delimiter)
    usable = pc.is_finite(numbers)
    if codes := [float(key) for key in map(label_key, missing or ()) if _is_number(key)]:
        usable = pc.and_not(usable, pc.is_in(numbers, pa.array(codes)))
    return (pc.if_else(usable, numbers, None) if usable.false_count else numbers), words


def cast_or_none(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        # Arrow goes on to the end after a failure, and slowly, so try a few values first.
        if len(text) > 2000:
            text[:200].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _is_number(key: str) -> bool:
    return key.removeprefix("-").replace(".", "", 1).isdecimal()


def _spelt_numbers(
    text: pa.Array, column: str, missing: Missing, delimiter: str
) -> tuple[pa.Array, pa.Array]:
    encoded = without_missing(text, missing).dictionary_encode()
    distinct = bare = encoded.dictionary
    scale = None
    if pc.match_substring_regex(distinct, r"[^\d.,eE+-]").true_count:
        bare = pc.utf8_normalize(bare, "NFKC")
        scale = np.where(flags(pc.ends_with(bare, "%")), 100.0, 1.0)
        for pattern, replacement in (
            (r"[\p{Sc}]\s*|\s*[\p{Sc}%]$|['’]", ""),
            (r"(\d) (\d{3})\b", r"\1\2"),
            (r"(\d) (\d{3})\b", r"\1\2"),
            (r"^\((.*)\)$|^−(.*)$", r"-\1\2"),
            (r"(?i)^true$", "1"),
            (r"(?i)^false$", "0"),
        ):
            bare = pc.replace_substring_regex(bare, pattern, replacement)
    if _has_decimal_comma(bare, column, delimiter):
        digits = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
        bare = pc.if_else(pc.match_substring_regex(bare, _COMMA), digits, bare)
    elif pc.match_substring(bare, ",").true_count:
        digits = pc.replace_substring(bare, ",", "")
        bare = pc.if_else(pc.match_substring_regex(bare, _POINT), digits, bare)
    is_number = pc.match_substring_regex(bare, _PLAIN)
    numbers = pc.if_else(is_number, bare, _NO_TEXT).cast(pa.float64())
    if scale is not None:
        numbers = pc.divide(numbers, scale)
    words = pc.if_else(is_number, _NO_TEXT, distinct)
    return numbers.take(encoded.indices), words.take(encoded.indices)


def _has_decimal_comma(text: pa.Array, column: str, delimiter: str) -> bool:
    """Whether 1,234 is a little over one and 1.234 over a thousand, going by the whole column."""
    as_point = flags(pc.match_substring_regex(text, _POINT))
    as_point &= ~flags(pc.match_substring_regex(text, r"^[+-]?0,"))
    as_comma = flags(pc.match_substring_regex(text, _COMMA))
    for_comma, for_point = (as_comma & ~as_point).sum(), (as_point & ~as_comma).sum()
    if for_comma or for_point:
        return bool(for_comma > for_point)
    either = text.filter(as_comma & as_point)
    has_comma = bool(pc.match_substring(either, ",").true_count)
    if delimiter == ";" and not has_comma and pc.match_substring(either, ".").true_count:
        example = "1.234"
    elif has_comma and delimiter not in (",", ";"):
        example = "1,234"
    else:
        return has_comma and delimiter == ";"
    raise FairkeepError(
        f"numbers like {example} in the column {column!r} may be thousands or decimals; write "
        "them without separators of thousands, in a file separated by commas"
    )
