"""Files as lenders and employers export them, and files past a limit."""

import gzip
import io
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import fsspec
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from support import FAIRKEEP


def parquet(table, **options):
    pq.write_table(pa.table(table), out := io.BytesIO(), **options)
    return out.getvalue()


def zipped(log):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/one.csv", log[:700].to_csv(index=False))
        archive.writestr("export/two.parquet", log[700:].to_parquet())
        archive.writestr("__MACOSX/export/._one.csv", b"\0\5")
        archive.writestr("README.txt", "Exported for review")
    return out.getvalue()


def worksheets(log):
    with pd.ExcelWriter(out := io.BytesIO()) as book:
        pd.DataFrame({"Notes": ["Exported for review"]}).to_excel(book, sheet_name="About")
        log[:700].to_excel(book, sheet_name="First", index=False, startrow=2)
        log[700:].iloc[:, ::-1].to_excel(book, sheet_name="Second", index=False)
    return out.getvalue()


def merged(log):
    log.set_index(["t", "g", "id"]).sort_index().to_excel(
        out := io.BytesIO(), startcol=1, startrow=1
    )
    assert openpyxl.load_workbook(out).active.merged_cells.ranges
    return out.getvalue()


FORMS = {
    "a.zip": zipped,
    "a.csv.zst": lambda log: pa.compress(log.to_csv(index=False).encode(), "zstd", asbytes=True),
    "sheets.xlsx": worksheets,
    "merged.xlsx": merged,
}


@pytest.mark.parametrize("name", FORMS)
def test_an_export_reads_like_the_plain_file(team, name):
    log = team.log(10, 100)
    team.put(name, content := FORMS[name](log))
    assert team.run(9)["measurement"] == team.audit(content, name=name) == team.audit(log)


def test_partition_folders_give_their_columns(team):
    log = team.log(10, 100).assign(g=lambda log: log.g.replace("B", "B/C d"))
    log.to_parquet("logs", partition_cols=["t", "g"])
    assert team.run(9)["measurement"] == team.audit(log)
    options = ["--group", "g", "--decision", "d", "--favorable", "yes"]
    assert team.call("audit", "logs", *options).stdout.startswith("1,000 decisions")


def test_equal_files_in_two_partitions_are_not_copies(team):
    team.configure(id=None)
    for day in range(2):
        Path(f"logs/t={team.date(day)}").mkdir()
        team.put(f"t={team.date(day)}/part.csv", "g,d\nA,yes\nB,no\n")
    assert team.run(1)["rows"] == 4


@pytest.mark.parametrize(
    ("times", "last_day"),
    [
        (["2025-11", "2025-12"], "2025-12-01"),
        ([202511, 202512], "2025-12-01"),
        (["Nov 2025", "Dec 2025"], "2025-12-01"),
        (["11/2025", "12/2025"], "2025-12-01"),
        ([2024, 2025], "2025-01-01"),
        (["12/13/2025 07:30 PM EST"] * 2, "2025-12-14"),
        (["2025-07-13 16:30 PDT", "2025-07-13 19:30 ET"], "2025-07-13"),
        (["2025-12-13 19:30 ET"] * 2, "2025-12-14"),
    ],
)
def test_months_years_and_us_zones_as_the_time(team, times, last_day):
    team.put("a.csv", team.log(1, 2).assign(t=times))
    status = team.run(0)
    assert (status["rows"], status["feed"]["last_day"]) == (2, last_day)


def test_a_bare_month_among_whole_dates_is_a_bad_row(team):
    team.put("a.csv", team.log(1, 100).assign(t=["2026-01", *["2026-01-01"] * 99]))
    assert team.run(0)["feed"]["quarantine"] == {"t is not a date": 1}


def test_a_log_with_no_id_may_grow_be_split_and_be_rewritten(team):
    team.configure(id=None)
    log = team.log(6, 200).drop(columns="id")
    team.put("a.csv", log[:300])
    team.run(5)
    team.put("a.csv", log[:500])
    for part in range(7):
        team.put(f"part{part}.csv", log[500 + part :: 7])
    assert team.run(5)["measurement"] == team.audit(log)
    team.put("a.csv", log[:500][::-1])
    assert team.run(5)["measurement"] == team.audit(log)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("precise", [False, True])
def test_a_log_with_no_id_whose_rows_come_twice_asks_for_one(team, order, precise):
    team.configure(id=None)
    log = team.log(8, 100).drop(columns="id")
    if precise:
        log["t"] = pd.to_datetime(log.t) + pd.to_timedelta(log.index % 100, "min")
    team.put("a.csv", log[:600])
    team.run(7)
    team.put("b.csv", log[200:][::order])
    assert "logs/b.csv repeats rows of another delivery; name as id" in team.failure(7)


def test_decimal_ids_and_labels_join_and_can_be_forgotten(team):
    def decimals(values):
        return pa.array(map(Decimal, map(int, values)), pa.decimal128(38, 10))

    log = team.log(1).assign(id=range(1000))
    columns = {
        "id": decimals(log.id),
        "t": log.t,
        "g": decimals(log.g == "A"),
        "d": decimals(log.d == "yes"),
    }
    team.put("a.parquet", parquet(columns))
    team.put("../y.csv", log.assign(y=log.d))
    team.configure(
        decision='{ column = "d", favorable = 1 }',
        outcome='{ column = "y", favorable = "yes", source = "y.csv" }',
    )
    status = team.run(0)
    assert (status["feed"]["unmatched"], set(team.sizes())) == ({"outcome": 0}, {"0", "1"})
    assert status["measurement"]["selected"] == (log.d == "yes").sum()
    for id in ("0", "70"):
        assert "2 rows erased" in team.call("forget", "--id", id, "--reason", "Asked").stdout


def test_a_float32_score_on_the_cutoff_is_selected(team):
    tenths = team.rng.integers(11, size=1000)
    team.put("a.parquet", team.log(1).assign(s=np.float32(tenths / 10)).to_parquet())
    team.configure(decision=None, score='"s"', cutoff="{ at_least = 0.7 }")
    assert team.run(0)["measurement"]["selected"] == (tenths >= 7).sum()


def test_int96_times_are_instants(team):
    log = team.log(1, 10).assign(t=pd.Timestamp("2026-01-02 03:00"))
    team.put("a.parquet", parquet(log, use_deprecated_int96_timestamps=True, store_schema=False))
    team.configure(timezone='"America/New_York"')
    assert team.run(2)["feed"]["last_day"] == "2026-01-01"


class AzureLike(MemoryFileSystem):
    """Strips an address as adlfs does: the account goes, and the container stays."""

    protocol = "abfss"

    @classmethod
    def _strip_protocol(cls, path):
        container, at, rest = path.removeprefix("abfss://").partition("@")
        return "/" + (f"{container}/{rest.partition('/')[2]}" if at else container).strip("/")


@pytest.mark.parametrize("path", ["", "/logs", "/logs/", "/logs/*.csv", "/**/*.csv", "/logs/a.csv"])
def test_an_azure_address_with_a_container_and_an_account(team, path):
    fsspec.register_implementation("abfss", AzureLike, clobber=True)
    AzureLike().pipe("/lake/logs/a.csv", team.log(1).to_csv(index=False).encode())
    team.configure(logs=f'"abfss://lake@bank.dfs.core.windows.net{path}"')
    assert team.run(0)["rows"] == 1000


def stray_cell(cell):
    book = openpyxl.Workbook()
    book.active.append(["id", "t", "g", "d"])
    book.active[cell] = "note"
    book.save(out := io.BytesIO())
    return out.getvalue()


# In a process between, since a child's peak memory starts at that of its parent.
PEAK = """
import resource, subprocess, sys
subprocess.run([sys.argv[1], "run"], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
HEADER = b"id,t,g,d\n"
OVERSIZED = {
    "far.xlsx": (lambda: stray_cell("XFD1048576"), "stray cell"),
    "near.xlsx": (lambda: stray_cell("BZ1048576"), "stray cell"),
    "blank.csv.gz": (
        lambda: gzip.compress(HEADER) + gzip.compress(b"\n" * 10**7) * 20,
        "empty lines",
    ),
    "quote.csv": (lambda: HEADER + b'x,2026-01-01,"A' + b"abc\n" * 10**7, "rows are bad"),
    "lists.json": (lambda: b"[" + b"{}," * 10**7 + b"{}]", "objects"),
    "cell.parquet": (
        lambda: parquet({"id": ["x"], "t": ["2026-01-01"], "g": ["Z" * 10**7], "d": ["yes"]}),
        "over 1,000 characters",
    ),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_file_past_a_limit_is_refused_alone_and_under_a_gigabyte(team, name):
    make, cause = OVERSIZED[name]
    team.put("a.csv", team.log(1))
    team.put(name, make())
    done = subprocess.run([sys.executable, "-c", PEAK, FAIRKEEP], capture_output=True, check=True)
    assert int(done.stdout.splitlines()[-1]) < 1 << 20
    status = team.status()
    assert (status["rows"], cause in status["feed"]["refused"][0]["cause"]) == (1000, True)


def test_thousands_of_segments_are_pooled_and_not_listed(team):
    log = team.log(220, 120)
    team.put("a.csv", log.assign(job=log.t + (log.index % 12).astype(str)))
    team.configure(segment='"job"', window_days=10)
    found = team.run(219)["measurement"]
    assert (found["rows"], found["segments"], found["unlisted_segments"]) == (26_400, [], 2_640)
    assert found["groups"][1]["pooled_impact_ratio"]["value"] == pytest.approx(0.95, abs=0.06)
    assert team.call("report", "m", "--from", team.date(0)).exit_code == 0
