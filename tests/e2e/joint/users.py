"""The users of a joint job, their tables, and the models that the tests share."""

import contextlib
import csv
import itertools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import Cluster, castor, node, port, save_model, spawn

NAMES = ["bank", "telco", "shop", "auditor"]
NUMBERS = itertools.count()
WEIGHTS = np.array([[0.5], [-1.25], [2], [0.75], [-0.5]], np.float32)
SPLIT = ["--from", "X[0:2]=bank", "--from", "X[2:5]=telco"]


def add_clients(cluster, names):
    """Before the daemons start."""
    with cluster.file.open("a") as file:
        for name in names:
            key = castor("keygen", cluster.folder / f"{name}.key").stdout.strip()
            file.write(f"\n[user.{name}]\npublic_key = {key}\nroles = client\n")


@contextlib.contextmanager
def started_cluster(folder, *flags, **shape):
    with Cluster(folder, **shape) as cluster:
        add_clients(cluster, NAMES)
        cluster.start(*flags)
        yield cluster


def write_table(path, ids, values, **dialect):
    """The ids are its first column, unless they are None."""
    values = np.asarray(values).reshape(len(values), -1)
    header = [f"c{i}" for i in range(values.shape[1])]
    with open(path, "w", newline="", encoding=dialect.pop("encoding", "utf-8")) as file:
        rows = [header, *values.tolist()]
        if ids is not None:
            rows = [[key, *row] for key, row in zip(["customer", *ids], rows, strict=True)]
        csv.writer(file, **dialect).writerows(rows)
    return path


def customers(bank, telco, common, seed=0):
    """Writes bank.csv and telco.csv, each in an order of its own. Returns the common ids in the
    bank's order, and their five columns."""
    random = np.random.default_rng(seed)
    count = bank + telco - common
    ids = np.array([f"{i:06}" for i in range(count)])
    values = random.uniform(0.5, 3, (count, 5)).round(4)
    first, second = random.permutation(bank), random.permutation(np.arange(count - telco, count))
    write_table("bank.csv", ids[first], values[first, :2])
    write_table("telco.csv", ids[second], values[second, 2:], delimiter=";", encoding="utf-8-sig")
    both = first[first >= count - telco]
    return ids[both], values[both]


def put_graph(cluster, name, nodes, outputs, *policy, weights=None, width=5):
    """`outputs` gives each one's shape."""
    ports = [port(key, shape) for key, shape in outputs.items()]
    save_model("model.onnx", nodes, [port("X", ["n", width])], ports, weights)
    cluster.castor("model", "put", name, "model.onnx", *policy)


def put_score(cluster, name, *policy):
    nodes = [node("MatMul", ["X", "w"], ["sum"]), node("Sigmoid", ["sum"], ["score"])]
    policy = policy or [*SPLIT, "--to", "score=bank"]
    put_graph(cluster, name, nodes, {"score": ["n", 1]}, *policy, weights={"w": WEIGHTS})


def score(rows):
    return 1 / (1 + np.exp(-rows @ WEIGHTS))


@dataclass
class Outcome:
    status: int
    printed: str
    errors: str
    outputs: dict
    stats: dict


class User:
    """One user's `castor run --job`, which starts at once."""

    def __init__(self, cluster, name, model, *arguments, label="may", **options):
        self.folder = Path(f"{name}-{next(NUMBERS)}")
        files = ["-o", self.folder / "out", "--stats", self.folder / "stats"]
        arguments = [model, *arguments, "--job", label, *files, *cluster.flags_of(name)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = spawn("run", *arguments, **pipes, **options)

    def end(self, status=0, seconds=120):
        try:
            printed, errors = self.process.communicate(timeout=seconds)
        finally:
            self.process.kill()
        assert self.process.returncode == status, errors
        assert status == 0 or not self.folder.exists()
        outputs = {file.stem: np.load(file) for file in self.folder.glob("out/*")}
        stats = json.loads((self.folder / "stats").read_text()) if status == 0 else {}
        return Outcome(self.process.returncode, printed, errors, outputs, stats)


def by_id(cluster, model, *flags, **options):
    """Starts the bank and the phone company."""
    return [
        User(cluster, name, model, f"{name}.csv", "--id", "customer", *flags, **options)
        for name in NAMES[:2]
    ]


def end_all(users, status=0):
    return [user.end(status) for user in users]
