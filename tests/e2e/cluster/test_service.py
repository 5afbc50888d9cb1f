"""A cluster as a shared service: turns between users, metrics, probes and drains."""

import contextlib
import signal

import numpy as np
import pytest
from harness import Cluster, castor, free_ports, refusal, wait_until
from jobs import (
    add_user,
    assert_runs,
    await_load,
    background,
    endless_job,
    endless_operands,
    fetch,
    jobs_of,
    put,
    samples,
)


@pytest.fixture
def watched(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.pages = dict(zip(cluster.roles, free_ports(3), strict=True))
        for role, port in cluster.pages.items():
            cluster.launch(role, "--metrics", f"127.0.0.1:{port}")
        cluster.start()
        wait_until(lambda: all("metrics are at" in cluster.log(r) for r in cluster.roles))
        yield cluster


def test_metrics_count_jobs_and_show_no_name_and_no_verdict(watched):
    olga = add_user(watched, "olga", "owner")
    expected = put(watched, "private")
    assert_runs(watched.flags, "private", expected)
    np.save("huge.npy", np.full((2, 4), 30000.0) * [[1], [-1]])
    assert "the answer is refused" in refusal(
        "run", "private", "huge.npy", "--strict", *watched.flags
    )
    castor("run", "private", "rows.npy", *olga, status=1)
    await_load(watched, running=0)
    for role, port in watched.pages.items():
        text = fetch(port, "/metrics")[1]
        assert "admin" not in text and "private" not in text
        found = samples(text)
        assert found['castor_jobs_total{result="ok"}'] == 2
        assert found["castor_job_run_seconds_count"] == 2
        assert found["castor_rows_total"] == (0 if role == "dealer" else 7)
        assert 0 < found["castor_memory_bytes"] < found["castor_memory_budget_bytes"]
        sent = [int(word[5:]) for word in watched.log(role).split() if word.startswith("sent=")]
        assert found["castor_sent_bytes_total"] == sum(sent) > 0
    results = [fetch(watched.pages[role], "/metrics")[1] for role in ("party0", "party1")]
    assert any(samples(text)['castor_jobs_total{result="refused"}'] == 1 for text in results)
    assert fetch(port, "/other")[0] == 404

    taken = ["--state", "unused", "--listen", "127.0.0.1:0", "--metrics", f"127.0.0.1:{port}"]
    said = castor("dealer", *watched.flags_of("dealer"), *taken, status=1).stderr
    assert "cannot serve metrics on" in said


def test_probes_and_a_drain_that_a_stalled_client_cannot_hold_up(watched):
    def probes(role):
        return [fetch(watched.pages[role], path)[0] for path in ("/healthz", "/readyz")]

    put(watched, "m")
    assert probes("party1") == probes("dealer") == [200, 200]
    with endless_job(watched, "m") as client:
        client.send_signal(signal.SIGSTOP)
        watched.daemons["dealer"].terminate()
        wait_until(lambda: probes("dealer") == [200, 503])
        (watched.folder / "party1").rename("moved")
        wait_until(lambda: probes("party1") == [200, 503])
        assert watched.daemons.pop("dealer").wait(60) == 0
    assert "the job's client has stalled" in watched.log("dealer")


def test_a_user_who_floods_and_stalls_keeps_no_other_waiting(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster, contextlib.ExitStack() as stack:
        greedy = add_user(cluster, "greedy")
        cluster.launch("party0", "--jobs", 1, "--queue", 3)
        cluster.start()
        expected = put(cluster, "m")
        run = ["run", "m", *endless_operands(), *greedy]
        stalled = stack.enter_context(background(*run))
        await_load(cluster, running=1)
        stalled.send_signal(signal.SIGSTOP)
        for _ in range(3):
            stack.enter_context(background(*run))
        wait_until(lambda: [job["state"] for job in jobs_of(greedy)].count("running") == 2)
        wait_until(lambda: len(jobs_of(greedy)) == 4)
        assert "queue is full" in castor("run", "m", "rows.npy", *greedy, status=1).stderr
        assert_runs(cluster.flags, "m", expected)
