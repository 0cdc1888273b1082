"""Every form in which a log may come gives what the clean file gives, by both ways in."""

import gzip
import io
import json
from datetime import datetime

import pandas as pd
import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.labels import as_favorable, as_groups
from fairkeep.storage.readers import read_frame, text

NAMES = ["id", "at", "sex", "race", "score", "hired"]
ROWS = [
    ["007", "2026-03-01 09:30:00", "F", "Métis", "0.25", "yes"],
    ["7", "2026-03-02 00:00:00", "F", "White", "1234.5", "no"],
    ["9007199254740993", "2026-03-13 23:59:00", "F", "White", "", "no"],
    ["9007199254740992", "2026-03-14 12:00:00", "F", "", "-3", "yes"],
]
FRAME = pd.DataFrame(ROWS, columns=NAMES).replace("", None)
TYPED = FRAME.assign(
    at=pd.to_datetime(FRAME["at"]), score=FRAME.score.astype(float), hired=FRAME.hired == "yes"
)
CLEAN = FRAME.to_csv(index=False)


def changed(**columns):
    return FRAME.assign(**columns).to_csv(index=False)


def dated(spelling):
    return changed(at=TYPED["at"].dt.strftime(spelling))


def workbook(frame, **options):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        pd.DataFrame({"Notes": ["Exported for review"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Log", index=False, **options)
    return buffer.getvalue()


EPOCH = (TYPED["at"] - pd.Timestamp(0)) // pd.Timedelta("1s")
RECORDS = json.loads(TYPED.to_json(orient="records", date_format="iso"))
FORMS = {
    "clean.csv": CLEAN,
    "semicolons.csv": TYPED.to_csv(index=False, sep=";", decimal=","),
    "thousands.csv": changed(score=["25%", "$1,234.50", "n/a", "(3)"]),
    "european.csv": FRAME.assign(score=["0,25", "1.234,5", "", "-3"]).to_csv(index=False, sep=";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "pipes.txt": CLEAN.replace(",", "|"),
    "spaces.csv": CLEAN.replace(",", ", ").replace("White", '"White"'),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "utf-16.csv": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "returns.csv": CLEAN.replace("\n", "\r"),
    "no-last-line-end.csv": CLEAN.strip(),
    "titles.csv": "Hiring report,,,,,\nRun on, Monday\n\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n7,", "\n\n,,,,,\n7,") + "\n\n",
    "totals.csv": CLEAN + "Total,,,,1231.75,\n\nExported by the system\n",
    "joined.csv": CLEAN.replace("\n7,", f"\n{','.join(NAMES)}\n7,"),
    "headers.csv": CLEAN.replace("id,at,sex", " ID ,At,SEX"),
    "trailing-commas.csv": CLEAN.replace("\n", ",\n"),
    "repeated.csv": pd.concat([FRAME, FRAME.race], axis=1).to_csv(index=False),
    "notes.csv": changed(note=['say "no",\nthen stop', "", "a\n\nb", "x"]),
    "cases.csv": changed(
        race=["Métis", "White", "white ", "N/A"], hired=["Yes", "0", "FALSE", "1.0"]
    ),
    "month-first.csv": dated("%m/%d/%Y %I:%M %p"),
    "day-first.csv": dated("%d/%m/%Y %H:%M"),
    "dots.csv": dated("%d.%m.%y %H:%M:%S"),
    "month-names.csv": dated("%b %d, %Y %H:%M"),
    "short-month.csv": dated("%d-%b-%y %H:%M"),
    "compact.csv": dated("%Y%m%dT%H%M%SZ"),
    "digits.csv": dated("%Y%m%d%H%M%S"),
    "offsets.csv": changed(at=(TYPED["at"] + pd.Timedelta("2h")).astype(str) + "+02:00"),
    "some-offsets.csv": CLEAN.replace("03-02 00:00:00", "03-01T19:00:00.000-0500"),
    "epoch.csv": changed(at=EPOCH),
    "milliseconds.csv": changed(at=EPOCH * 1000),
    "day-numbers.csv": changed(at=EPOCH / 86_400 + 25_569),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "typed.parquet": TYPED.to_parquet(),
    "categories.parquet": FRAME.astype("category").to_parquet(),
    "lines.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "sparse.jsonl": "\n\n".join(
        json.dumps({k.upper() if n else k: v for k, v in record.items() if v is not None})
        for n, record in enumerate(RECORDS)
    ),
    "numeric-ids.jsonl": "".join(
        json.dumps(record | ({"id": int(record["id"])} if n else {})) + "\n"
        for n, record in enumerate(RECORDS)
    ),
    "lines.json.gz": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"count": 4, "rows": RECORDS}),
    "sheet.xlsx": workbook(TYPED, startrow=2, startcol=1),
}


def check(ids, race, sex, score, selected):
    assert list(ids) == list(FRAME.id)
    assert [None if pd.isna(value) else value for value in race] == [
        "Métis",
        "White",
        "White",
        None,
    ]
    assert list(sex) == ["F"] * 4
    assert list(score) == pytest.approx([0.25, 1234.5, float("nan"), -3], nan_ok=True)
    assert list(selected) == [1, 0, 0, 1]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_like_the_clean_file(new_project, name):
    project = new_project('groups = ["sex", "race"]\nscore = "score"')
    frame = read_frame(
        project.write(f"logs/{name}", FORMS[name]), NAMES, numbers=["score"], time="at"
    )
    hired = as_favorable(frame.hired, "yes", column="hired")
    check(frame.id, as_groups(frame.race), frame.sex, frame.score, hired)
    assert list(frame["at"]) == list(TYPED["at"])

    assert project.ingest().quarantined == 0
    rows = project.decisions()
    check(rows.id, rows.race, rows.sex, rows.score, rows.selected)
    assert list(rows.day) == list(TYPED["at"].dt.normalize())


@pytest.mark.parametrize("name", ["utf-16.csv", "utf-16-be.csv", "notes.csv", "lines.jsonl"])
def test_where_blocks_end_makes_no_difference(new_project, monkeypatch, name):
    path = new_project().write(name, FORMS[name])
    whole = read_frame(path, NAMES[:-1], numbers=["score"]).astype(object)
    for size in range(125, 190, 7):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        assert read_frame(path, NAMES[:-1], numbers=["score"]).astype(object).equals(whole)


def test_days_are_cut_in_the_monitors_time_zone(new_project):
    times = ["2026-03-02T03:00:00Z", "2026-03-02 03:00", "2026-03-02", "1772420400"]
    path = new_project().write("a.csv", changed(at=times))
    days = read_frame(path, [], time="at", timezone="America/New_York")["at"].dt.day
    assert days.tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize(
    ("value", "spelling", "expected"),
    [
        ("01/02/2026", "%d/%m/%Y", datetime(2026, 2, 1)),
        ("01/02/2026 14:00", "%m/%d/%Y", datetime(2026, 1, 2, 14)),
        ("26/01/15", "%y/%m/%d", datetime(2026, 1, 15)),
        ("01022026", "%d%m%Y", datetime(2026, 2, 1)),
    ],
)
def test_a_date_format_settles_the_order(new_project, value, spelling, expected):
    path = new_project().write("a.csv", changed(at=value))
    assert read_frame(path, [], time="at", date_format=spelling)["at"][0] == expected


def test_nested_fields_are_named_with_dots(new_project):
    nested = pd.DataFrame(
        {"id": [1, 2], "person": [{"race": "A", "age": 3}, {"race": "B", "age": 4}]}
    )
    for name in ("a.jsonl", "a.parquet"):
        frame = read_frame(new_project().write(name, nested), ["person.race"])
        assert frame["person.race"].tolist() == ["A", "B"]


REFUSED = {
    "set date_format": changed(at="01/02/2026"),
    "more than one order": changed(at="15/01/26"),
    "mixes day-first and month-first": changed(at=["13/01/2026", "01/13/2026"] * 2),
    "line 3: 'at' is not a date": CLEAN.replace("03-02", "02-30"),
    "line 3: too many fields": CLEAN.replace("1234.5", "1,234.5"),
    "line 3: 'score' is not a number": CLEAN.replace("1234.5", "high"),
    "thousands or decimals": FRAME.assign(score="1,234").to_csv(index=False, sep="\t"),
    "repeated with different values": pd.concat([FRAME, FRAME.sex.rename("race")], axis=1),
    "name its columns with header": FRAME.to_csv(index=False, header=False),
    "more than 1 MB": CLEAN + "x" * (3 << 20),
    "more than 5,000 columns": CLEAN.replace("hired", "hired" + ",x" * 5000),
    "more than 8 levels": '{"a":' * 9 + "1" + "}" * 9,
    "flatten it": '{"a":' * 100_000,
    "damaged or still being written": FORMS["zipped.csv.gz"][:-20],
    "known encoding": CLEAN.encode("utf-16-le"),
    "it has no rows": CLEAN.partition("\n")[0],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(new_project, message):
    path = new_project().write("a.csv", REFUSED[message])
    with pytest.raises(FairkeepError, match=message) as raised:
        read_frame(path, NAMES, numbers=["score"], time="at")
    assert "Métis" not in str(raised.value)


def test_a_given_header_replaces_the_files_own(new_project):
    path = new_project().write("a.csv", REFUSED["repeated with different values"])
    frame = read_frame(path, header=[*NAMES, "copy"])
    assert frame["copy"].tolist() == ["F"] * 4


def test_adults_two_files_read_once_their_columns_are_named(shared_data):
    header = [*"abcdefgh", "race", "sex", *"klm", "country", "income"]
    files = [
        read_frame(shared_data / "adult" / f"adult.{part}", header=header)
        for part in ("data", "test")
    ]
    assert list(map(len, files)) == [32_561, 16_281]
    both = pd.concat(files)
    assert as_favorable(both.income, ">50K", column="income").mean() == pytest.approx(
        0.2393, abs=5e-5
    )
    assert list(as_groups(both.sex).categories) == ["Female", "Male"]
    assert as_groups(both.country).isna().sum() == 857
