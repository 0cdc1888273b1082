"""Irregular lines in a CSV keep their numbers, and leave their neighbours alone."""

import io

import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage.readers import read_frame, text
from fairkeep.storage.readers.batches import ReadRequest
from fairkeep.storage.readers.delimited import read_delimited

UNCLOSED = "a quote is not closed"
CASES = {
    "wrong widths after empty lines": (
        "id,note\n\n\n1\n2,a\n\n3,b,c\n4,d\n",
        {5: "a", 8: "d"},
        [(4, "too few fields"), (7, "too many fields")],
    ),
    "a bad line after a field of two lines": (
        'id,note\n1,"a\n\nb"\n2\n3,c\n',
        {2: "a\n\nb", 6: "c"},
        [(5, "too few fields")],
    ),
    "a stray quote on the last line": ('id,note\n1,a\n2,"b\n', {2: "a"}, [(3, UNCLOSED)]),
    "a stray quote in a short row": ('id,note\n"1\n', {}, [(2, UNCLOSED)]),
    "a stray quote before a quoted field": ('id,note\n1,"a\n2,"b"\n', {3: "b"}, [(2, UNCLOSED)]),
    "inches before a stray quote": ('id,note\n5","a\n6,b\n', {3: "b"}, [(2, UNCLOSED)]),
    "empty cells past the header": ('id,note\n1,a,,""\n2,b\n', {2: "a", 3: "b"}, []),
    "an unnamed last column": ("id,note,\n1,a\n2,b,\n", {2: "a", 3: "b"}, []),
    "a space before a quote": ('id, note\n1, "a, ""b"""\n', {2: 'a, "b"'}, []),
    "a repeated header with quotes": (
        'id,note,"x,y"\n1,a,\nid,note,"x,y"\n2,b,\n',
        {2: "a", 4: "b"},
        [],
    ),
}


@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
@pytest.mark.parametrize("name", CASES)
def test_rows_and_bad_lines_keep_their_numbers(monkeypatch, name, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    content, expected_notes, expected_bad = CASES[name]
    notes, bad = {}, []
    for batch in read_delimited(io.BytesIO(content.encode()), ReadRequest(("id", "note"))):
        notes.update(zip(batch.lines.tolist(), batch.columns["note"].to_pylist(), strict=True))
        bad += batch.bad_lines
    assert (notes, bad) == (expected_notes, expected_bad)


def test_a_later_run_resolves_a_file_refused_for_ambiguous_dates(new_project):
    project, header = new_project(), "id,at,sex,hired\n"
    project.write("logs/a.csv", header + "1,2026-01-05,F,no\n")
    project.write("logs/b.csv", header + "2,01/02/2026,F,no\n")
    assert [refusal.file for refusal in project.ingest().refused] == ["logs/b.csv"]
    project.write("logs/c.csv", header + "3,13/02/2026,F,yes\n")
    assert project.ingest().added == 2
    assert project.decisions().day.astype(str).tolist()[1:] == ["2026-02-01", "2026-02-13"]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('id,"at,sex\n1,2,F\n3,4,M\n', ["id", "sex"]),
        ('id,"at,sex\n1,2,F\n3,4,M\n', None),
        ('Report\n"id;at;sex\n1;2;F\n3;4;M\n', ["id", "sex"]),
        ('"id,"at","sex"\n"1","2","F"\n', ["id", "sex"]),
        ('id,"at,sex\n1,5",F\n', ["id", "sex"]),
    ],
)
def test_an_unclosed_quote_in_the_header_is_named(new_project, content, columns):
    with pytest.raises(FairkeepError, match="a quote in its header is not closed"):
        read_frame(new_project().write("a.csv", content), columns)


def test_a_stray_quote_in_the_first_row_under_a_given_header_is_a_bad_line():
    stream, names = io.BytesIO(b'1,"a\n2,b\n'), ("id", "note")
    *_, batch = read_delimited(stream, ReadRequest(names, names))
    assert (batch.lines.tolist(), batch.bad_lines) == ([2], [(1, UNCLOSED)])
