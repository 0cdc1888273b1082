"""JSON as programs write it: with broken lines, changing types and fields that come late."""

import io
import json

import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage.readers import json_files, read_frame
from fairkeep.storage.readers.batches import ReadRequest


@pytest.mark.parametrize("lines_per_parse", [1, 2, 1000])
def test_irregular_lines_keep_their_numbers_and_values(monkeypatch, lines_per_parse):
    monkeypatch.setattr(json_files, "_LINES_PER_PARSE", lines_per_parse)
    lines = [
        json.dumps({"id": 10**30 + 1, "who": "n/a", "score": float("nan")}),
        "",
        '{"id": 2}, {"id": 3}',
        json.dumps({"ID": 4, "who": {"race": "A"}, "note": "cut \ud83d", "score": 1}),
        "[5]",
        json.dumps({"id": "006", "who.race": "B", "score": "NA"}),
        '{"id": 7, "who": {"ra',
    ]
    stream, request = io.BytesIO("\n".join([*lines, ""]).encode()), ("id", "who.race", "score")
    [batch] = json_files.read_json_lines(stream, ReadRequest(request))
    assert batch.lines.tolist() == [1, 4, 6]
    assert [line for line, _ in batch.bad_lines] == [3, 5, 7]
    assert {name: values.to_pylist() for name, values in batch.columns.items()} == {
        "id": [str(10**30 + 1), "4", "006"],
        "who.race": [None, "A", "B"],
        "score": [None, "1", "NA"],
    }


def test_a_broken_document_is_refused_at_its_line(new_project):
    path = new_project().write("a.json", '[\n{"id": 1},\n{"id": Smith},\n{"id": 3}\n]')
    with pytest.raises(FairkeepError, match=r"not valid JSON at line 3; correct it$"):
        read_frame(path)
