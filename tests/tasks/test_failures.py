import os
import pickle
import re
from pathlib import Path

import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.flows.pipeline import run_monitors
from fairkeep.ledger.review import Signature
from fairkeep.ledger.upkeep import NoMatchError, erase
from fairkeep.storage.backup import backup
from fairkeep.tasks import measure
from fairkeep.tasks.failures import UnexpectedError, without_rows

APPLICANT = "260101-000007"


def explode(counts):
    raise KeyError(APPLICANT)


@pytest.fixture
def trace(employer, monkeypatch):
    """The file that a failed night names."""
    employer.configure("retention_days = 30")
    employer.work(2, n=500)
    with monkeypatch.context() as patch:
        patch.setattr(measure, "_run_detector", explode)
        [night] = run_monitors(employer.settings, employer.day)
    named = re.fullmatch(r"KeyError: unexpected failure at .*trace is in (.*)", night.failure)
    return Path(named[1])


def test_the_whole_trace_is_in_one_private_file_and_in_no_backup(trace, employer, tmp_path):
    assert f"KeyError: '{APPLICANT}'" in trace.read_text()
    assert "in explode" in trace.read_text()
    assert (trace.stat().st_mode | trace.parent.stat().st_mode) & 0o077 == 0
    backup(employer.monitor, tmp_path / "copy")
    published = [*employer.monitor.folder.rglob("*"), *(tmp_path / "copy/hiring").rglob("*")]
    quoting = [path for path in published if path.is_file() and APPLICANT in path.read_text()]
    assert quoting == [trace]


def test_forgetting_clears_traces_even_of_a_row_that_was_never_stored(trace, employer):
    with pytest.raises(NoMatchError):
        erase(employer.monitor, Signature("privacy", "Asked."), id="nobody", person=None)
    assert not trace.exists()


def test_retention_clears_a_trace_as_old_as_the_rows_it_would_erase(trace, employer):
    employer.night()
    assert trace.exists()
    os.utime(trace, (0, 0))
    employer.night()
    assert not trace.exists()


def test_a_trace_comes_back_from_a_worker_without_being_printed():
    with pytest.raises(UnexpectedError) as caught:
        without_rows(explode, None)
    error = pickle.loads(pickle.dumps(caught.value))
    assert APPLICANT in error.trace
    assert APPLICANT not in f"{error} {error!r}"


def test_a_failure_is_news_for_its_code_and_not_for_its_words(employer, receiver, monkeypatch):
    def too_many(counts):
        raise FairkeepError(f"too many groups on {employer.day:%A}")

    employer.work(2, n=500)
    for fault in (too_many, too_many, explode):
        monkeypatch.setattr(measure, "_run_detector", fault)
        employer.work(1, n=500)
        run_monitors(employer.settings, employer.day)
    assert receiver.events == ["opened", "worsened"]
