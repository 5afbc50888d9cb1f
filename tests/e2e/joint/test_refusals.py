"""Bad policies, bad input, and users who fail. After each, the label can be used again."""

import contextlib
import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, castor, refusal, wait_until
from jobs import assert_runs, put
from users import SPLIT, User, by_id, customers, end_all, put_score, score, write_table

ID = ["--id", "customer"]


def await_job(cluster, state, waits_for=None):
    """The bank's. Returns its id."""
    found = []

    def is_listed():
        listed = json.loads(castor("jobs", "--json", *cluster.flags_of("bank")).stdout)["jobs"]
        found[:] = [
            job for job in listed if job["state"] == state and waits_for in (None, job["waits_for"])
        ]
        time.sleep(0 if found else 0.1)
        return found

    wait_until(is_listed)
    return found[0]["id"]


def waiting_bank(cluster, *flags):
    bank = User(cluster, "bank", "risk", "bank.csv", *ID, *flags)
    await_job(cluster, "waiting", "telco")
    return bank


@pytest.fixture(scope="module")
def stored(cluster, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("model")):
        put_score(cluster, "risk")
        return Path("model.onnx").resolve()


@pytest.fixture
def rows(stored):
    shutil.copy(stored, "model.onnx")
    return customers(6, 6, 4)[1]


def assert_completes(cluster, rows, bank=None):
    bank = bank or User(cluster, "bank", "risk", "bank.csv", *ID)
    User(cluster, "telco", "risk", "telco.csv", *ID).end()
    assert_close(bank.end().outputs["score"], score(rows))


@pytest.mark.usefixtures("rows")
def test_a_policy_must_give_each_column_one_provider(cluster):
    to = "--to=score=bank"
    for flags, words in [
        (["--from=X[0:2]=bank", "--from=X[3:5]=telco", to], "nobody gives column 2 of input 'X'"),
        (["--from=X[0:3]=bank", "--from=X[2:]=telco", to], "column 2 of input 'X' is given twice"),
        (["--from=X=bank", "--from=X[2:]=telco", to], "given twice"),
        (["--from=X[0:6]=bank", to], "[0:6] is no range"),
        (["--from=X[1:x]=bank", to], "is written like X[0:15]"),
        (["--from=Y=bank", to], "no input 'Y'"),
        (["--from=X=nobody", to], "no user 'nobody'"),
        (["--from=X=bank,telco", to], "one provider"),
        (["--from=X", to], "names no user"),
        ([*SPLIT, "--to=sum=bank"], "no output 'sum'"),
        (SPLIT, "a recipient (--to)"),
        ([to], "nobody gives input 'X'"),
    ]:
        assert words in refusal("model", "put", "bad", "model.onnx", *flags, *cluster.flags)


@pytest.mark.usefixtures("rows")
def test_a_model_is_run_either_jointly_or_alone(cluster):
    np.save("all.npy", np.ones((2, 5)))
    assert "joint job of bank, telco" in refusal(
        "run", "risk", "all.npy", *cluster.flags_of("bank")
    )
    put(cluster, "plain")
    assert "no policy" in User(cluster, "bank", "plain", "rows.npy").end(2).errors
    assert "needs --job" in refusal("run", "plain", "rows.npy", "--wait=1", *cluster.flags)
    assert "stored model" in refusal("run", "model.onnx", "rows.npy", "--job=may")
    assert "label" in User(cluster, "bank", "risk", "bank.csv", *ID, label="a\nb").end(2).errors
    assert json.loads(cluster.castor("model", "show", "plain", "--json").stdout)["joint"] is None


def test_one_users_mistake_leaves_the_others_waiting(cluster, rows):
    bank = waiting_bank(cluster)
    for ids, words in [("xyx", "rows 1 and 3 have the same"), (["x", "", "y"], "empty")]:
        write_table("bad.csv", ids, np.ones((3, 3)))
        assert words in User(cluster, "telco", "risk", "bad.csv", *ID).end(2).errors
    assert "no part" in User(cluster, "shop", "risk", "telco.csv", *ID).end(1).errors
    assert "already waiting" in User(cluster, "bank", "risk", "bank.csv", *ID).end(2).errors
    other = User(cluster, "telco", "risk", "telco.csv", *ID, "--upload", "0" * 32)
    assert "not the one that was agreed" in other.end(2).errors
    assert_completes(cluster, rows, bank)


def test_users_who_do_not_fit_together_are_all_told(cluster, rows):
    write_table("two.csv", None, np.ones((2, 2)))
    write_table("one.csv", None, np.ones((1, 3)))
    for bank, words in [
        (["two.csv"], "unequal numbers of rows"),
        (["bank.csv", *ID], "by position"),
    ]:
        users = [User(cluster, "bank", "risk", *bank), User(cluster, "telco", "risk", "one.csv")]
        for user in end_all(users, 2):
            assert words in user.errors
    assert_completes(cluster, rows)


def test_a_value_out_of_range_is_named_only_to_its_provider(cluster, rows):
    write_table("huge.csv", "ab", [[1, 1, 1], [1, 123456789, 1]])
    bank = User(cluster, "bank", "risk", "bank.csv", *ID)
    assert "value at [1, 1] is out" in User(cluster, "telco", "risk", "huge.csv", *ID).end(2).errors
    told = bank.end(1).errors
    assert "cancelled by user telco" in told
    assert "[1, 1]" not in told + cluster.log("party0") + cluster.log("party1")
    assert_completes(cluster, rows)


def test_a_replaced_model_ends_the_wait(cluster, rows):
    upload = json.loads(cluster.castor("model", "show", "risk", "--json").stdout)["upload"]
    bank = waiting_bank(cluster, "--upload", upload)
    put_score(cluster, "risk")
    assert "has been replaced" in bank.end(2).errors
    again = User(cluster, "bank", "risk", "bank.csv", *ID, "--upload", upload)
    assert "not the one that was agreed" in again.end(2).errors
    assert_completes(cluster, rows)


@pytest.mark.usefixtures("rows")
def test_so_does_a_removed_one(cluster):
    bank = waiting_bank(cluster)
    cluster.castor("model", "rm", "risk")
    assert "no model" in bank.end(2).errors
    put_score(cluster, "risk")


def test_a_user_who_never_comes_is_named(cluster, rows):
    elsewhere = User(cluster, "telco", "risk", "telco.csv", *ID, "--wait=1", label="june")
    bank = User(cluster, "bank", "risk", "bank.csv", *ID, "--wait=1")
    assert "waiting 1 s for telco" in bank.end(1).errors
    assert "waiting 1 s for bank" in elsewhere.end(1).errors
    assert_completes(cluster, rows)


def test_a_user_who_dies_while_it_waits_may_come_again(cluster, rows):
    bank = waiting_bank(cluster)
    bank.process.kill()
    bank.end(-signal.SIGKILL)
    assert_completes(cluster, rows)


def test_a_provider_who_dies_in_the_job_is_named(cluster, rows):
    for name, width in (("bank", 2), ("telco", 3)):
        np.save(f"{name}.npy", np.ones((100000, width), np.int8))
    users = [
        User(cluster, name, "risk", f"{name}.npy", "--slice-rows=1") for name in ("bank", "telco")
    ]
    await_job(cluster, "running")
    users[1].process.kill()
    users[1].end(-signal.SIGKILL)
    assert "user telco has gone" in users[0].end(1).errors
    assert_completes(cluster, rows)


@pytest.mark.usefixtures("stored")
def test_so_is_one_who_dies_in_the_matching(cluster):
    customers(20000, 2, 1)
    bank, telco = by_id(cluster, "risk")
    await_job(cluster, "waiting", "the matching of ids")
    bank.process.kill()
    bank.end(-signal.SIGKILL)
    assert "user bank has gone" in telco.end(1).errors


def test_jobs_shows_whom_a_user_waits_for_and_cancel_ends_the_wait(cluster, rows):
    bank = waiting_bank(cluster)

    job = await_job(cluster, "waiting", "telco")
    # The cluster has one place, which the waiting job leaves to its own user's next.
    assert_runs(cluster.flags_of("bank"), "plain", put(cluster, "plain"))
    castor("cancel", job, *cluster.flags_of("bank"))
    assert "cancelled by user bank" in bank.end(1).errors
    assert_completes(cluster, rows)


def test_a_quota_counts_each_users_own_rows(cluster):
    put_score(cluster, "capped", *SPLIT, "--to=score=bank", "--quota=10")
    customers(4, 6, 2)
    end_all(by_id(cluster, "capped"))
    for user in end_all(by_id(cluster, "capped"), 1):
        assert "telco" in user.errors
        assert "quota" in user.errors
    customers(6, 4, 2)
    end_all(by_id(cluster, "capped"))


def test_the_policy_outlasts_a_restart_and_a_drain_ends_the_wait(cluster, rows):
    bank = waiting_bank(cluster)
    assert cluster.stop("party1") == 0
    assert "party 1: it is shutting down" in bank.end(1).errors
    cluster.start()
    castor("run", "risk", "bank.csv", *cluster.flags, status=2)
    assert_close(end_all(by_id(cluster, "risk"))[0].outputs["score"], score(rows))
