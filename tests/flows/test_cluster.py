import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

from fairkeep.flows.pipeline import run_monitors
from fairkeep.storage.figures import read_drift, read_figures
from support import MONITOR, Employer, wait_for

MITIGATIONS = 'remedies = ["reweighing", "fair_representation"]\n'


def drifted(folder, top=""):
    employer = Employer(folder)
    employer.configure(MITIGATIONS, top=f"{top}\n[monitors.watcher]{MONITOR}remedies = []")
    employer.work(7)
    employer.work(10, n=4000, test_drop=0.35)
    return employer


def results(employer):
    monitors = employer.settings.monitors.values()
    change = employer.record.change("hiring-c1")
    return (
        [(read_figures(each), read_drift(each)) for each in monitors],
        change.sha256,
        change.report,
    )


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    employer = drifted(tmp_path_factory.mktemp("local"))
    run_monitors(employer.settings, employer.day)
    return results(employer)


@pytest.fixture(scope="module")
def cluster():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **loopback
        ) as pool,
        Client(pool, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("killed", [False, True])
def test_a_cluster_gives_the_same_figures_and_proposal(local, cluster, tmp_path, killed):
    employer = drifted(tmp_path, f'dask_scheduler = "{cluster.scheduler.address}"')
    pids = cluster.run(os.getpid)
    before = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_monitors, employer.settings, employer.day)
        if killed:
            busy = wait_for(lambda: [name for name, work in cluster.processing().items() if work])
            os.kill(pids[busy[0]], signal.SIGKILL)
        assert [night.failure for night in running.result()] == [None, None]
    assert results(employer) == local
    if not killed:
        after = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
        assert all(after[worker] > before[worker] for worker in pids)
        # Each monitor's 17 files, and the candidates.
        assert sum(after.values()) - sum(before.values()) > 20
