import ast
import json
import os
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = {
    "cli": 8,
    "flows": 7,
    "dashboards": 6,
    "tasks": 5,
    "ledger": 4,
    "storage": 3,
    "settings": 2,
    "fairness": 1,
    "simulation": 0,
}


def imports_of(folder):
    """Each (file, module) imported in the folder, with Fairkeep's own as `fairkeep.…`."""
    for path in (ROOT / folder).rglob("*.py"):
        package = ["fairkeep", *path.relative_to(ROOT).parts[:-1]]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                yield path, ".".join([*base, node.module or node.names[0].name])


def python(code, **environment):
    clean = {k: v for k, v in os.environ.items() if "PREFECT" not in k and k != "DO_NOT_TRACK"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=clean | environment, capture_output=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_point_down(folder):
    for path, module in imports_of(folder):
        if module.startswith("fairkeep.") and (target := module.split(".")[1]) != folder:
            assert LAYERS[target] < LAYERS[folder], f"{path} imports {module}"


def test_only_flows_and_tasks_know_prefect_and_the_statistics_know_no_store():
    for folder in LAYERS:
        used = {module.split(".")[0] for _, module in imports_of(folder)}
        assert ("prefect" in used) == (folder in ("flows", "tasks"))
        assert folder != "fairness" or not used & {"duckdb", "pathlib", "os", "httpx"}


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for folder in LAYERS for path in (ROOT / folder).rglob("*.py")}
    assert set(listed) == {
        ".".join(["fairkeep", *each.relative_to(ROOT).parts]) for each in folders
    }


def test_status_imports_nothing_heavy(employer):
    loaded = python(
        "import json, sys\n"
        "from fairkeep.cli.main import fairkeep\n"
        "fairkeep(['status'], standalone_mode=False)\n"
        "print(json.dumps(list(sys.modules)))",
        FAIRKEEP_CONFIG=str(employer.settings.path),
    )
    assert "fairkeep.ledger.status" in loaded
    assert not {"numpy", "pandas", "duckdb", "prefect", "evidently"} & set(loaded)


def test_telemetry_is_off_by_the_time_prefect_loads():
    assert python(
        "import json, os, fairkeep.flows.nightly\n"
        "from prefect.settings import get_current_settings\n"
        "now = get_current_settings()\n"
        "print(json.dumps([now.server.analytics_enabled, now.cloud.enable_orchestration_telemetry,"
        " now.telemetry.enable_resource_metrics, os.environ['DO_NOT_TRACK']]))"
    ) == [False, False, False, "1"]


def test_a_run_imports_no_prefect_and_so_starts_no_server(employer):
    employer.work(1)
    assert "prefect" not in python(
        "import json, sys\n"
        "from fairkeep.flows.pipeline import run_monitors\n"
        "from fairkeep.settings import load_settings\n"
        "assert run_monitors(load_settings())[0].status.rows == 2000\n"
        "print(json.dumps(list(sys.modules)))",
        FAIRKEEP_CONFIG=str(employer.settings.path),
    )


def test_no_two_types_share_a_name():
    names = Counter(
        node.name
        for folder in LAYERS
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
