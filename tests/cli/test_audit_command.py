import json

import pytest
from click.testing import CliRunner

from fairkeep.cli.audit import audit, check

USUAL = ["--group", "g", "--decision", "d", "--favorable", "yes"]


@pytest.fixture
def run(tmp_path):
    def invoke(command, lines, *options):
        (tmp_path / "log.csv").write_text("\n".join(lines), encoding="utf-8")
        return CliRunner().invoke(command, [str(tmp_path / "log.csv"), *options])

    return invoke


def counted(a, b, n, name="B"):
    return ["g,d,n", f"A,yes,{a}", f"A,no,{n - a}", f"{name},yes,{b}", f"{name},no,{n - b}"]


def test_json_holds_the_documented_fields(run):
    lines = [*counted(60, 45, 100), ",yes,12"]
    printed = json.loads(run(audit, lines, *USUAL, "--count", "n", "--json").stdout)
    group = printed["groups"][1]
    assert (printed["rows"], printed["unknown"]) == (212, {"g": 12})
    assert (group["by"], group["n"], group["selected"]) == ({"g": "B"}, 100, 45)
    assert (group["below_four_fifths"], group["tpr"]) == (True, None)
    assert group["impact_ratio"]["low"] < group["impact_ratio"]["value"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("lines", "options", "code", "words"),
    [
        (counted(600, 570, 1000), [], 0, "within tolerance"),
        (counted(600, 300, 1000), [], 1, "OUTSIDE tolerance"),
        (counted(6, 4, 10), [], 3, "more people"),
        (counted(600, 300, 1000), ["--selection-ratio", "0.4"], 0, "limit 0.4"),
        (counted(600, 510, 5000), ["--demographic-parity", "0.005"], 1, "demographic_parity"),
        (counted(6, 4, 10), ["--outcome", "d"], 2, "go together"),
        (counted(6, 4, 10), ["--band", "g"], 2, "age=25,40,65"),
    ],
)
def test_check_exit_codes(run, lines, options, code, words):
    result = run(check, lines, *USUAL, "--count", "n", *options)
    assert (result.exit_code, words in result.output) == (code, True)


def test_a_groups_name_stays_text(run):
    printed = run(audit, counted(600, 300, 1000, "[red]:x:\x1b[2J"), *USUAL, "--count", "n").stdout
    assert "[red]:x:?[2J" in printed
    assert "\x1b" not in printed


def test_scores_alone_give_the_local_law_144_table(run):
    lines = ["age,score", *(f"{20 + n // 2 * 10},{n}" for n in range(8)), "?,3"]
    options = ["--group", "age", "--band", "age=45", "--score", "score", "--local-law-144"]
    printed = " ".join(run(audit, lines, *options).stdout.split())
    assert "above the median score of 3 " in printed
    assert "under 45 6 33.3% 0.333 45 and over 2 100.0% 1.000" in printed
    assert "unknown: 1" in printed


def test_outcomes_of_the_accepted_alone_are_called_not_measurable(run):
    lines = ["g,d,y", *["A,yes,1", "A,no,", "B,yes,0", "B,no,"] * 10]
    options = ["--outcome", "y", "--favorable-outcome", "1"]
    assert "not measurable" in run(audit, lines, *USUAL, *options).stdout


def test_individual_fairness_reads_numbers_and_text(run):
    lines = ["g,d,x,city", *(f"{'AB'[n % 2]},{n >= 100},{n},c{n % 3}" for n in range(200))]
    options = ["--feature", "x", "--feature", "city", "--individual-fairness", "0.9"]
    result = run(check, lines, *USUAL, *options)
    assert (result.exit_code, "Agreement among neighbours: 0.9" in result.stdout) == (0, True)
