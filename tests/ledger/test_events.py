import json
import random
import tarfile
from datetime import date
from pathlib import Path

import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.ledger import events
from fairkeep.ledger.recording import recording
from fairkeep.ledger.transitions import OF_CHANGE, OF_INCIDENT, Stage
from fairkeep.ledger.verify import verify

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("*.tar.*")), ids=lambda path: path.name)
def test_a_released_entry_reads_as_its_type_and_loses_nothing(archive):
    with tarfile.open(archive) as project:
        copies = [name for name in project.getnames() if name.endswith("ledger.jsonl")]
        texts = [json.loads(line)["entry"] for name in copies for line in project.extractfile(name)]
    assert len(texts) > 1
    for text in texts:
        stored, again = json.loads(text), json.loads(events.encode(events.decode(text)))
        assert stored.pop("details").keys() <= again.pop("details").keys()
        assert again == stored


def test_every_state_can_be_reached():
    rows = [*OF_INCIDENT.values(), *OF_CHANGE.values()]
    assert {row.leads_to for row in rows} == set(Stage)


@pytest.mark.parametrize("seed", range(5))
def test_an_incident_takes_entries_until_it_is_resolved_and_none_after(employer, seed):
    about = {"reason": "Why.", "incident": "hiring-i1"}
    moves = [
        (events.Acknowledged(**about), "acknowledged"),
        (events.Snoozed(**about, until=date(2030, 1, 1)), "snoozed"),
        (events.Worsened(**about, causes=("other",)), "open"),
    ]
    with recording(employer.monitor) as recorder:
        recorder.open(events.Problem.STALE, "Stopped.")
        for entry, state in random.Random(seed).choices(moves, k=6):
            recorder.note(entry)
            assert recorder.record.incident("hiring-i1").state == state
        recorder.note(events.Resolved(**about))
        for entry, _ in moves:
            with pytest.raises(FairkeepError, match="hiring-i1 is already resolved"):
                recorder.note(entry)
    assert verify(employer.monitor)[0] == []
