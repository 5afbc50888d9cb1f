"""What `castor status` says is wrong, and with whom."""

import re
import socket
import threading
from pathlib import Path

import harness
from harness import castor, free_ports, wait_until
from jobs import assert_runs, await_load, problems, put, status


def restart_with_file(cluster, role, text, *flags):
    """Start one daemon again, with a cluster file of its own."""
    original = cluster.file.read_text()
    cluster.stop(role)
    cluster.file.write_text(text)
    cluster.launch(role, *flags)
    wait_until(lambda: cluster.log(role).count("is listening") == 2)
    cluster.file.write_text(original)


def with_new_key(cluster, role):
    old = castor("pubkey", cluster.folder / f"{role}.key").stdout.strip()
    return cluster.file.read_text().replace(old, castor("keygen", "new.key").stdout.strip())


def own_version():
    return re.search(r"\d+\.\d+\.\d+", castor("--version").stdout).group()


def test_a_well_cluster_shows_its_load(cluster):
    assert_runs(cluster.flags, "m", put(cluster, "m"))
    await_load(cluster, running=0)
    version = own_version()
    daemons = status(cluster)
    assert [each["name"] for each in daemons] == ["party 0", "party 1", "dealer"]
    for each in daemons:
        assert (each["version"], each["models"], each["finished_jobs"]) == (version, 1, 1)
        assert each["device"] and each["round_trip_seconds"] > 0
        assert 0 < each["memory_bytes"] < each["memory_budget"]


def test_a_daemon_that_is_down_is_the_only_one_blamed(cluster):
    cluster.stop("dealer")
    found = problems(cluster)
    assert list(found) == ["dealer"] and "unreachable" in found["dealer"]


def test_another_program_on_the_port(cluster):
    cluster.stop("party1")
    with socket.create_server(("127.0.0.1", cluster.ports["party1"])) as server:
        server.settimeout(30)

        def answer():
            with server.accept()[0] as caller:
                caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n" * 4)
                caller.recv(1000)

        thread = threading.Thread(target=answer)
        thread.start()
        found = problems(cluster)
        thread.join()
    assert list(found) == ["party 1"] and "not castor" in found["party 1"]


def test_another_version(cluster, tmp_path, monkeypatch):
    ours = own_version()
    theirs = re.sub(r"\d", "9", ours)
    program, other = Path(harness.CASTOR).read_bytes(), tmp_path / "other-castor"
    other.write_bytes(program.replace(f"{ours}\0".encode(), f"{theirs}\0".encode()))
    other.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setattr(harness, "CASTOR", str(other))
        restart_with_file(cluster, "party1", cluster.file.read_text())
    assert problems(cluster) == {
        "party 1": f"party 1 runs another version of castor: {theirs}, and this is {ours}"
    }


def test_a_wrong_key(cluster):
    text = with_new_key(cluster, "party1")
    (cluster.folder / "party1.key").write_text((cluster.folder.parent / "new.key").read_text())
    restart_with_file(cluster, "party1", text)
    found = problems(cluster)
    assert list(found) == ["party 1"] and "wrong key" in found["party 1"]


def test_a_cluster_file_with_another_key(cluster):
    restart_with_file(cluster, "party1", with_new_key(cluster, "dealer"))
    found = problems(cluster)
    assert list(found) == ["party 1"] and "different cluster file" in found["party 1"]


def test_a_cluster_file_with_a_wrong_address(cluster):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        right, wrong = f":{cluster.ports['dealer']}", f":{closed.getsockname()[1]}"
        restart_with_file(cluster, "party1", cluster.file.read_text().replace(right, wrong))
        found = problems(cluster)
    assert list(found) == ["party 1"]
    assert f"dealer at 127.0.0.1{wrong} is unreachable" in found["party 1"]
    assert "different cluster file" in found["party 1"]


def test_another_address_that_does_no_harm_is_no_fault(cluster):
    own = f"127.0.0.1:{cluster.ports['party1']}"
    text = cluster.file.read_text().replace(own, f"127.0.0.1:{free_ports(1)[0]}")
    restart_with_file(cluster, "party1", text, "--listen", own)
    assert_runs(cluster.flags, "m", put(cluster, "m"))
    assert cluster.is_well()
