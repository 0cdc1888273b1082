import json
import re
import shutil

import pytest

from fairkeep.flows.demo import create_project
from fairkeep.settings import load_settings
from fairkeep.storage.figures import read_figures
from support import MONITOR, command


def test_the_demo_closes_the_loop_and_prints_the_stores_figures(tmp_path, receiver):
    done = command("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "fairkeep-demo"
    status = json.loads(command("status", "--json", cwd=folder).stdout)["monitors"]
    for name, method in {"hiring": "reweighing", "screening": "thresholds"}.items():
        assert (status[name]["state"], status[name]["alarm"]) == ("within", None)
        assert [(c["method"], c["state"]) for c in status[name]["changes"]] == [
            (method, "verified")
        ]
        figures = read_figures(load_settings(folder / "fairkeep.toml").monitor(name))
        assert (
            f"{name} is within: selection ratio {figures.overall.checks[0].figure}" in done.stdout
        )
    assert "fairkeep dashboard" in done.stdout
    assert command("verify", cwd=folder).returncode == 0
    assert receiver.accepted == []  # The team's real channel.


def test_the_demo_replaces_only_its_own_folder(tmp_path):
    create_project(tmp_path)
    create_project(tmp_path)
    with (tmp_path / "fairkeep.toml").open("a") as settings:
        settings.write("# mine now")
    done = command("demo", "--folder", ".", cwd=tmp_path)
    assert (done.returncode, done.stderr.strip()) == (
        2,
        "Error: . is not empty; name another with --folder",
    )


@pytest.mark.parametrize(
    ("wrong", "right", "code", "named"),
    [
        ("featurs", "features", 2, "did you mean features?"),
        ('"applicant"', '"applicant_id"', 1, "applicant_id"),
        ('favorable = "hire"', 'favorable = "yes"', 1, "hire"),
        ("log/*.csv", "logs/*.csv", 1, "log/*.csv"),
    ],
)
def test_a_fault_in_the_settings_gets_one_line(employer, wrong, right, code, named):
    employer.work(2)
    (employer.folder / "fairkeep.toml").write_text(
        "[monitors.hiring]" + MONITOR.replace(right, wrong, 1)
    )
    done = command("run", cwd=employer.folder)
    [line] = done.stderr.splitlines()
    assert done.returncode == code
    assert named in line


def test_before_any_run_each_command_says_what_to_do(employer):
    status = json.loads(command("status", "--json", cwd=employer.folder).stdout)["monitors"][
        "hiring"
    ]
    assert [status[key] for key in ("state", "rows", "alarm", "changes")] == [
        "inconclusive",
        0,
        None,
        [],
    ]
    assert (
        "fairkeep run"
        in command("approve", "hiring-c1", "--reason", "x", cwd=employer.folder).stderr
    )
    assert "fairkeep status" in command("reject", "7", "--reason", "x", cwd=employer.folder).stderr
    assert "fairkeep init" in command("status", cwd=employer.folder / "logs").stderr
    assert "FAIRKEEP_SLACK_WEBHOOK" in command("test-alert", cwd=employer.folder).stderr


def test_a_test_alert_arrives_or_says_why_not(employer, receiver):
    assert command("test-alert", cwd=employer.folder).stdout == "webhook: sent\n"
    assert receiver.events == ["test"]
    receiver.script = [404]
    refused = command("test-alert", cwd=employer.folder)
    assert (refused.returncode, refused.stdout) == (1, "webhook: FAILED, HTTP 404\n")


def test_a_backup_restores_to_the_same_status_and_a_whole_ledger(employer):
    employer.breach()
    before = command("status", "--json", cwd=employer.folder).stdout
    assert command("backup", "copy", cwd=employer.folder).returncode == 0
    shutil.rmtree(employer.settings.state)
    assert command("restore", "copy", cwd=employer.folder).returncode == 0
    assert command("status", "--json", cwd=employer.folder).stdout == before
    assert command("approve", "hiring-c1", "--reason", "Fine", cwd=employer.folder).returncode == 0
    assert command("verify", cwd=employer.folder).returncode == 0


def test_padded_and_accented_names_are_one_group_even_in_an_ascii_terminal(tmp_path):
    log = "g,d\nMāori,yes\nMāori\0,no\n" + "Other,no\n" * 200
    (tmp_path / "log.csv").write_text(log, encoding="utf-8")
    audit = ["audit", "log.csv", "--group", "g", "--decision", "d", "--favorable", "yes"]
    done = command(*audit, cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert re.search(r"M\\u0101ori[ |]+2 ", done.stdout), done.stderr
