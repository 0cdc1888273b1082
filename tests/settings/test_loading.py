import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.tolerance import Tolerance
from fairkeep.settings import Query, load_settings

LEAST = """
[monitors.hiring]
logs = "logs/*.csv"
id = "applicant"
time = "decided_at"
groups = ["race", "sex"]
decision = { column = "hired", favorable = "yes" }
"""
NO_DECISION = LEAST.replace("decision =", "# ")
AMOUNT = 'amount = { column = "pay", favorable = "high", controls = "grade" }\n'
BISG = 'bisg = { surname = "last_name", zip = "zip" }\n'
PROBABILITIES = 'probabilities = { race = { White = "pw", Black = "pb" } }\n'
STAGES = """stages = [
    { name = "screen", column = "screened", favorable = "pass" },
    { name = "offer", column = "offered", favorable = "yes" },
]
"""


def test_defaults_follow_what_the_log_has(configure):
    priced, both, funnel = (
        configure(text).monitor("hiring")
        for text in (NO_DECISION + AMOUNT, LEAST + AMOUNT, NO_DECISION + STAGES)
    )
    assert priced.tolerance == Tolerance(standardized_mean_difference=0.2)
    assert both.tolerance == Tolerance(selection_ratio=0.8, standardized_mean_difference=0.2)
    assert (priced.remedies, both.remedies, funnel.remedies) == ((), ("reweighing",), ())


@pytest.mark.parametrize(
    ("line", "groups"),
    [
        ("", ("race",)),
        ('groups = "sex"', ("race", "sex")),
        ('groups = ["sex", "race"]', ("sex", "race")),
    ],
)
def test_an_attribute_with_probabilities_need_not_be_listed(configure, line, groups):
    for source in (BISG, PROBABILITIES):
        text = LEAST.replace('groups = ["race", "sex"]', line) + source
        assert configure(text).monitor("hiring").groups == groups


def test_five_keys_are_enough_and_paths_follow_the_file(configure, tmp_path):
    monitor = configure(LEAST).monitor("hiring")
    assert monitor.store == tmp_path / ".fairkeep" / "hiring.duckdb"
    assert monitor.root == tmp_path
    assert monitor.tolerance == Tolerance(selection_ratio=0.8)
    assert monitor.remedies == ("reweighing",)


def test_monitors_keep_their_own_settings(configure):
    lending = LEAST.replace("hiring", "lending").replace('"yes"', "[0, true]")
    lending = lending.replace('"logs/*.csv"', '{ url_env = "DB", query = "SELECT 1" }')
    settings = configure(LEAST + lending + "tolerance = { demographic_parity = 0.1 }")
    assert settings.monitor("hiring").decision.favorable == ("yes",)
    assert settings.monitor("lending").decision.favorable == ("0", "True")
    assert settings.monitor("lending").logs == Query(url_env="DB", query="SELECT 1")
    assert settings.monitor("lending").tolerance.limits == {"demographic_parity": 0.1}
    assert settings.owner("lending-c3").name == "lending"


def test_a_file_saved_by_notepad_loads(tmp_path):
    (tmp_path / "fairkeep.toml").write_text(LEAST, encoding="utf-8-sig", newline="\r\n")
    assert load_settings(tmp_path / "fairkeep.toml").monitor("hiring").id == "applicant"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST.replace("groups", "gruops"), "monitors.hiring.gruops; did you mean groups?"),
        (LEAST.replace("favorable", "favourable"), "did you mean favorable?"),
        (LEAST.replace("monitors", "monitor"), "did you mean monitors?"),
        (LEAST.replace("time =", "# "), "monitors.hiring.time is required"),
        (LEAST.replace('{ column = "hired", favorable = "yes" }', '"hired"'), "must be a table"),
        (LEAST.replace("decision =", "# "), "add decision = "),
        (LEAST.replace("monitors.hiring", 'monitors."../x"'), "rename the monitor"),
        (LEAST + "tolerance = { selection_ration = 0.8 }", "did you mean selection_ratio?"),
        (LEAST + "tolerance = { selection_ratio = 80 }", "between 0 and 1, not 80"),
        (LEAST + "tolerance = 0.8", "must be a table"),
        (LEAST + "tolerance = { equalized_odds = 0.1 }", "needs an outcome"),
        (LEAST + 'remedies = ["reweighting"]', "choose from reweighing"),
        (LEAST + 'remedies = ["thresholds"]', "add legal_basis"),
        (LEAST + 'timezone = "Eastern"', "is no time zone"),
        (LEAST + "bands = { age = [40] }", "not in groups"),
        (LEAST + 'features = ["hired"]', "not known before the decision"),
        (LEAST + "window_days = 0", "monitors.hiring.window_days: "),
        (LEAST + "score = model\n", "line 8"),
        (LEAST + STAGES, "stages take the place of decision"),
        (NO_DECISION + STAGES.replace('"offer"', '"Screen"'), "two stages are named"),
        (NO_DECISION + STAGES.replace("name", "nmae"), "did you mean name?"),
        (NO_DECISION + STAGES + 'remedies = "reweighing"', "not repaired"),
        (NO_DECISION + AMOUNT + "tolerance = { selection_ratio = 0.8 }", "needs a decision"),
        (LEAST + "tolerance = { mean_difference = 2 }", "needs an amount"),
        (LEAST + AMOUNT.replace("grade", "sex"), "would explain its own gap away"),
        (LEAST + AMOUNT.replace('favorable = "high", ', ""), "amount.favorable is required"),
        (LEAST + BISG + PROBABILITIES, "only one attribute"),
        (LEAST + BISG + 'remedies = "thresholds"\nlegal_basis = "x"', "only as probabilities"),
        (LEAST + BISG + 'features = ["Last Name"]', "is never stored"),
        (LEAST + PROBABILITIES + 'features = ["pb"]', "must not read race"),
        (LEAST + 'probabilities = { White = "pw" }', "write probabilities = { race = "),
        (LEAST + 'reference = "White"', "write reference = { race = "),
        (LEAST + 'reference = { age = "young" }', "not in groups"),
        ("", "monitors is required"),
    ],
)
def test_a_fault_gets_one_line_with_its_cause(configure, text, message):
    with pytest.raises(FairkeepError) as error:
        configure(text)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_an_address_pasted_as_a_variable_is_not_echoed(configure):
    with pytest.raises(FairkeepError, match="name of an environment variable") as error:
        configure('[alerts]\nslack_env = "https://hooks.example/s3cret"' + LEAST)
    assert "s3cret" not in str(error.value)
