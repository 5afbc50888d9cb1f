"""A model's --allow and --quota, the operator, and ending other people's jobs."""

import json
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Cluster, castor, refusal, wait_until
from jobs import (
    add_user,
    assert_runs,
    await_load,
    background,
    denial,
    endless_operands,
    finish,
    jobs_of,
    put,
    reload,
)

RECORD = struct.Struct("<B47sqQ")


def listing(flags):
    models = json.loads(castor("model", "list", "--json", *flags).stdout)["models"]
    return {each["name"]: (each["allow"], each["quota"]) for each in models}


def counted(cluster, role):
    records = RECORD.iter_unpack((cluster.folder / role / "m.usage").read_bytes())
    return {user.rstrip(b"\0").decode(): rows for _, user, _, rows in records}


def test_only_allowed_clients_run_or_see_a_model(cluster):
    ann, anna = add_user(cluster, "ann"), add_user(cluster, "anna", "owner, client")
    put(cluster, "m", "--allow", "ann")
    expected = put(cluster, "m", seed=1)
    assert_runs(ann, "m", expected)
    for command in ["run", "m", "rows.npy"], ["inspect", "m"]:
        assert "user anna may not run model m" in denial(*command, *anna)
    assert "user admin may not run" in denial("run", "m", "rows.npy", *cluster.flags)
    assert [listing(each) for each in (cluster.flags, ann, anna)] == [
        {"m": (["ann"], None)},
        {"m": (None, None)},
        {},
    ]
    stored, local = (
        json.loads(castor("inspect", *each, "rows.npy", "--json").stdout)
        for each in (["m", *ann], ["model.onnx"])
    )
    assert stored["cost"] == local["cost"] and "hidden" not in json.dumps(stored)

    assert "another owner" in denial("model", "set", "m", "--allow", "anna", *anna)
    for flags, words in [
        (["--allow", "ann,bob"], "no client named 'bob'"),
        (["--allow", ""], "needs a value"),
        (["--quota", "0"], "or 'none'"),
        ([], "needs --allow, --quota or both"),
    ]:
        assert words in refusal("model", "set", "m", *flags, *cluster.flags)

    # Party 1 does not take party 0's word.
    (limits,) = (cluster.folder / "party0").glob("*.access")
    limits.unlink()
    assert "party 1: user anna may not run" in denial("run", "m", "rows.npy", *anna)
    damaged = cluster.folder / "party1" / limits.name
    damaged.write_bytes(damaged.read_bytes() + b"a")
    assert "party 1: the limits of model m are damaged" in denial("run", "m", "rows.npy", *anna)
    cluster.castor("model", "set", "m", "--allow", "*", "--quota", "none")
    assert_runs(anna, "m", expected)


def test_a_quota_outlives_restarts_and_replacements_and_ends_with_the_day(cluster):
    ann = add_user(cluster, "ann")
    put(cluster, "m", "--quota", 10)
    # Three slices of two rows, of which one is padding.
    castor("run", "m", "rows.npy", "--slice-rows", 2, *ann)
    for role in "party0", "party1":
        cluster.stop(role, signal.SIGKILL)
        cluster.restart(role)
    expected = put(cluster, "m", seed=1)
    np.save("six.npy", np.ones((6, 4)))
    assert "user ann has 5 left, and the job needs 6" in denial("run", "m", "six.npy", *ann)
    assert_runs(ann, "m", expected)
    assert_runs(cluster.flags, "m", expected)

    def make_yesterdays(role):
        file = cluster.folder / role / "m.usage"
        records = RECORD.iter_unpack(file.read_bytes())
        file.write_bytes(b"".join(RECORD.pack(v, u, day - 1, n) for v, u, day, n in records))

    make_yesterdays("party0")
    assert "party 1: the quota of model m is 10" in denial("run", "m", "rows.npy", *ann)
    wait_until(lambda: counted(cluster, "party0")["ann"] == 0)
    make_yesterdays("party1")
    assert_runs(ann, "m", expected)

    cluster.castor("model", "rm", "m")
    wait_until(lambda: not list(cluster.folder.glob("party?/*")))


def test_replicas_share_one_quota(tmp_path):
    with Cluster(tmp_path / "cluster", replicas=2) as pair:
        pair.start()
        put(pair, "m", "--quota", 17)

        def run(number):
            return pair.castor("run", "m", "rows.npy", "--replica", number % 2, status=None)

        with ThreadPoolExecutor(6) as pool:
            ended = list(pool.map(run, range(6)))
        assert sorted(each.returncode for each in ended) == [0, 0, 0, 1, 1, 1]
        assert counted(pair, "party0") == counted(pair, "party1") == {"admin": 15}


def test_users_cancel_their_own_jobs_and_operators_anyones(cluster):
    ann, oscar = add_user(cluster, "ann"), add_user(cluster, "oscar", "operator")
    put(cluster, "m", "--quota", 2000000)
    operands = endless_operands()
    for canceller, name in (ann, "ann"), (oscar, "oscar"):
        with background("run", "m", *operands, *ann) as client:
            await_load(cluster, running=1)
            (job,) = jobs_of(canceller)
            assert (job["user"], job["model"], job["state"]) == ("ann", "m", "running")
            assert job["seconds"] > 0 and jobs_of(cluster.flags) == []
            assert "another user's job" in denial("cancel", job["id"], *cluster.flags)
            castor("cancel", job["id"], *canceller)
            code, complaint = finish(client)
            assert code == 1 and f"cancelled by user {name}" in complaint
        await_load(cluster, running=0)
    assert "there is no job" in refusal("cancel", job["id"], *oscar)
    assert "hexadecimal digits" in refusal("cancel", "m", *oscar)
    assert 0 < counted(cluster, "party1")["ann"] < 1000000
    assert "oscar may not run" in denial("run", "m", "rows.npy", *oscar)


def test_an_operator_removes_a_model_once_its_owner_has_left(cluster):
    oscar = add_user(cluster, "oscar", "operator")
    without_olga = cluster.file.read_text()
    olga = add_user(cluster, "olga", "owner")
    put(cluster, "m")
    castor("model", "put", "hers", "model.onnx", "--allow", "admin", *olga)
    assert "olga, who is still in its cluster file" in denial("model", "rm", "hers", *oscar)
    reload(cluster, without_olga)
    assert "another owner" in denial("model", "rm", "hers", *cluster.flags)
    castor("model", "rm", "hers", *oscar)
    wait_until(lambda: {each.name for each in cluster.folder.glob("*/*")} == {"m.model"})


def test_one_party_revoking_a_key_ends_its_running_and_waiting_jobs(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        without_ann = cluster.file.read_text()
        ann = add_user(cluster, "ann")
        cluster.start("--jobs", 1)
        expected = put(cluster, "m")
        run = ["run", "m", *endless_operands(), *ann]
        with background(*run) as first, background(*run) as second:
            await_load(cluster, running=1, queued=1)
            cluster.file.write_text(without_ann)
            cluster.daemons["party1"].send_signal(signal.SIGHUP)
            for client in first, second:
                code, complaint = finish(client, seconds=5)
                assert code == 1 and "party 1: access denied" in complaint
        await_load(cluster, running=0)
        assert_runs(cluster.flags, "m", expected)
