import json
import logging
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from fairkeep.ledger.events import Problem
from fairkeep.ledger.recording import recording
from fairkeep.ledger.status import read_status
from fairkeep.storage.outbox import Alert, enqueue
from fairkeep.tasks import channels, notify
from support import Receiver, free_port

HOSTILE = '</script> <!channel> <at>Ann</at> [x](http://a.example) =1+1 O\'Brien "x"'


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(notify, "BACKOFF", (0.01, 0.01, 0.01))
    monkeypatch.setattr(notify, "PACE", {})
    monkeypatch.setattr(channels, "TIMEOUT", 1.5)


def queue(monitor, *titles):
    with recording(monitor) as recorder:
        for title in titles:
            recorder.alert(recorder.open(Problem.STALE, title), title, "A line.")


def alert(title="Title", lines=(HOSTILE,), at=None):
    link = "http://127.0.0.1:8642/monitors/hiring"
    return Alert("a1", "hiring", "alarm", title, lines, link, at or datetime.now(UTC))


def test_every_alert_outlasts_errors_throttling_and_a_hang_and_none_repeats(employer, receiver):
    queue(employer.monitor, "first", "second", "third")
    receiver.script = [200, 500, 429, "hang", 500]
    assert notify.notify(employer.monitor) == 1
    [waiting] = read_status(employer.monitor).undelivered
    assert (waiting.channel, waiting.alerts, waiting.failure) == ("webhook", 2, "HTTP 500")
    assert receiver.times[3] - receiver.times[2] >= 1  # Retry-After

    assert notify.notify(employer.monitor) == 2
    assert notify.notify(employer.monitor) == 0
    titles = [each["title"] for each in receiver.accepted]
    assert titles == ["hiring: first", "hiring: second", "hiring: third"]
    assert read_status(employer.monitor).undelivered == ()


def test_a_channel_that_is_down_holds_up_no_other(employer, receiver, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("FAIRKEEP_SLACK_WEBHOOK", f"http://127.0.0.1:{free_port()}/s3cret")
    queue(employer.monitor, "first")
    notify.notify(employer.monitor)
    assert len(receiver.accepted) == 1
    assert [each.channel for each in read_status(employer.monitor).undelivered] == ["slack"]
    stored = b"".join(p.read_bytes() for p in employer.settings.state.rglob("*") if p.is_file())
    assert b"s3cret" not in stored
    assert "s3cret" not in caplog.text

    monkeypatch.delenv("FAIRKEEP_SLACK_WEBHOOK")
    notify.notify(employer.monitor)
    with recording(employer.monitor):
        pass
    assert read_status(employer.monitor).undelivered == ()


def test_an_alert_waits_for_the_first_channel_but_old_news_does_not(employer, monkeypatch):
    with recording(employer.monitor) as recorder:
        old = alert(at=datetime.now(UTC) - timedelta(days=30))
        enqueue(recorder.con, old, 0, channels.CHANNELS)
    queue(employer.monitor, "recent")
    assert notify.notify(employer.monitor) == 0
    assert read_status(employer.monitor).undelivered[0].channel is None
    with Receiver() as receiver:
        monkeypatch.setenv("FAIRKEEP_WEBHOOK", receiver.url)
        notify.notify(employer.monitor)
    assert [each["title"] for each in receiver.accepted] == ["hiring: recent"]
    assert read_status(employer.monitor).undelivered == ()


def test_an_alert_is_kept_only_with_its_event(employer, receiver):
    def fail_midway():
        with recording(employer.monitor) as recorder:
            recorder.alert(recorder.open(Problem.STALE, "x"), "x")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert notify.notify(employer.monitor) == 0
    assert employer.record.entries == []


def test_slack_gets_users_text_as_plain_escaped_text(receiver):
    assert notify.send("slack", receiver.url, alert(title=HOSTILE)) is None
    [payload] = receiver.accepted
    *texts, link = [block["text"] for block in payload["blocks"]]
    assert {text["type"] for text in texts} == {"plain_text"}
    assert "&lt;!channel&gt;" in texts[1]["text"]
    assert "<" not in json.dumps([texts, payload["text"]])
    assert link["text"] == "<http://127.0.0.1:8642/monitors/hiring|Open in Fairkeep>"


def test_teams_gets_runs_without_markdown_or_mentions(receiver):
    receiver.script = [(200, "Microsoft Teams endpoint returned HTTP error 429")]
    assert notify.send("teams", receiver.url, alert()) is None
    [payload] = receiver.accepted
    card = payload["attachments"][0]["content"]
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    text = card["body"][1]["inlines"][0]["text"]
    assert "<at>" not in text
    assert text.replace("\u200b", "") == HOSTILE


@pytest.mark.parametrize("character", ["&", "<", '"', "😀", "\x01"])
def test_messages_fit_the_services_limits(receiver, character):
    long = (character * 40 + " ") * 500
    for channel in ("slack", "teams"):
        assert notify.send(channel, receiver.url, alert(long, (long,) * 50)) is None
    slack, teams = receiver.accepted
    assert 0 < len(slack["blocks"][0]["text"]["text"]) <= 150
    assert all(0 < len(block["text"]["text"]) <= 3000 for block in slack["blocks"])
    assert len(json.dumps(teams, ensure_ascii=False).encode()) < 28_000


@pytest.mark.parametrize("status", [302, 404])
def test_a_redirect_or_a_revoked_hook_is_a_failure_and_is_not_hammered(receiver, status):
    receiver.script = [status]
    assert str(notify.send("slack", receiver.url, alert())) == f"HTTP {status}"
    assert len(receiver.times) == 1


def test_email_reaches_a_real_server_and_a_title_cannot_add_headers():
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(envelope)
            return "250 OK"

    inbox, port = Inbox(), free_port()
    server = Controller(inbox, hostname="127.0.0.1", port=port)
    server.start()
    try:
        address = f"smtp://127.0.0.1:{port}?from=fk@example.org&to=a+risk@example.org,b@example.org"
        assert notify.send("email", address, alert("Breach\r\nBcc: c@example.org")) is None
    finally:
        server.stop()
    [envelope] = inbox
    message = message_from_bytes(envelope.content, policy=policy.default)
    assert envelope.rcpt_tos == ["a+risk@example.org", "b@example.org"]
    assert message["Subject"] == "Breach Bcc: c@example.org"
    assert HOSTILE in message.get_content()


@pytest.mark.parametrize("channel", channels.CHANNELS)
def test_a_malformed_address_is_named_and_not_shown(channel):
    refusal = str(notify.send(channel, "s3cret", alert()))
    assert "the address" in refusal
    assert "s3cret" not in refusal
