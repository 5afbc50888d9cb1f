"""The commands of docs/joint-jobs.md, with each user and daemon on a host of its own."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from cluster.hosts import HostedCluster
from harness import ROOT, castor, spawn
from users import add_clients

FILES = {"owner": ["risk.onnx", "columns.txt"], "bank": ["bank.csv"], "telco": ["telco.csv"]}


def sessions():
    """For each block of the guide, its commands: who types each, and what that prints."""
    guide = (ROOT / "docs/joint-jobs.md").read_text()
    for block in re.findall(r"```console\n(.*?)```", guide, re.DOTALL):
        parts = re.split(r"^(\w+)\$ castor (.*)\n", block, flags=re.MULTILINE)[1:]
        yield list(zip(parts[0::3], parts[1::3], parts[2::3], strict=True))


def begin(cluster, user, command):
    """In a folder that has only that user's files."""
    key = cluster.folder / ("admin.key" if user == "owner" else f"{user}.key")
    names = {**os.environ, "CASTOR_CLUSTER": str(cluster.file), "CASTOR_KEY": str(key)}
    prefix = [*cluster.hosts[user].prefix, "env", f"--chdir={Path(user).resolve()}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return spawn(*shlex.split(command), prefix=prefix, env=names, **pipes)


def stand_ins(cluster):
    """What the guide's capitals stand for."""
    models = json.loads(cluster.castor("model", "list", "--json").stdout)["models"]
    keys = {user: castor("pubkey", cluster.folder / f"{user}.key") for user in ("bank", "telco")}
    found = {f"{user.upper()}_KEY": done.stdout.strip() for user, done in keys.items()}
    return found | {"UPLOAD": models[0]["upload"] if models else ""}


def assert_prints(printed, shown):
    assert len(printed.split()) == len(shown.split()), printed
    for got, expected in zip(printed.split(), shown.split(), strict=True):
        assert got == expected or abs(float(got) - float(expected)) < 0.001, printed


def test_the_guide_runs_as_it_is_written(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/examples/joint_files.py"], check=True)
    for user, files in FILES.items():
        Path(user).mkdir()
        for file in files:
            Path(file).rename(Path(user, file))
    blocks = list(sessions())
    assert [len(block) for block in blocks] == [1, 1, 2]
    with HostedCluster(tmp_path / "cluster", more_hosts=FILES) as cluster:
        add_clients(cluster, ["bank", "telco"])
        cluster.start()
        for block in blocks:
            words = stand_ins(cluster)

            def filled(text, words=words):
                return re.sub("|".join(words), lambda match: words[match[0]], text)

            commands = [begin(cluster, user, filled(command)) for user, command, _ in block]
            for command, (_, _, shown) in zip(commands, block, strict=True):
                printed, errors = command.communicate(timeout=120)
                assert command.returncode == 0, errors
                assert_prints(printed, filled(shown))
