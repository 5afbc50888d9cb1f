"""Random graphs at scales from 1e-6 to 1e6, run on a cluster and compared with NumPy.

    random_graphs.py [COUNT [FIRST_SEED]]

Each graph runs as it is and calibrated. A job is right, warned, refused or wrong in silence, and
the program fails if any is the last.
"""

import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import MARGIN, Cluster, node, port, save_model

ROWS, WIDTH = 5, 6
OUTCOMES = ("right", "warned", "refused", "wrong in silence")


@dataclass
class Tensor:
    """An edge of shape [rows, WIDTH], as a function of the inputs in their own precision."""

    name: str
    compute: object


def softmax(x):
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def layer_norm(x, gain, epsilon):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + epsilon) * gain


class RandomGraph:
    """Two to six random operators on two inputs. All of it follows from the seed."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights = [], {}
        self.sizes = {name: self.scale() for name in "ab"}
        self.inputs = self.draw(ROWS)
        self.tensors = [Tensor(name, lambda given, name=name: given[name]) for name in "ab"]
        steps = [
            self.product,
            self.sum,
            self.division,
            self.root,
            self.logarithm,
            self.exponential,
            self.norm,
            self.softmax,
            self.activation,
            self.comparison,
        ]
        last = self.tensors[0]
        for _ in range(self.random.integers(2, 7)):
            last = self.pick(steps)(last)
            self.tensors.append(last)
        self.output = last

    def scale(self):
        return 10 ** self.random.uniform(-6, 6)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def draw(self, rows):
        return {
            name: self.random.normal(0, size, (rows, WIDTH)).astype(np.float32)
            for name, size in self.sizes.items()
        }

    def weight(self, values):
        name, values = f"w{len(self.weights)}", np.asarray(values, np.float32)
        self.weights[name] = values
        return Tensor(name, lambda given: values.astype(given["a"].dtype))

    def add(self, operator, function, *operands, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, [x.name for x in operands], [name], name, **attributes))
        return Tensor(name, lambda given: function(*(x.compute(given) for x in operands)))

    def largest(self, x):
        with np.errstate(all="ignore"):
            found = np.abs(x.compute(self.in_type(self.inputs, np.float64))).max()
        return found if 1e-30 < found < 1e30 else 1.0

    def other(self, size=None):
        """An earlier tensor, a row of weights or one number."""
        if self.random.random() < 0.5:
            return self.pick(self.tensors)
        return self.weight(self.random.normal(0, size or self.scale(), self.pick([WIDTH, ()])))

    def near(self, x, size):
        """Mostly x brought to about this size, as a trained model would have it."""
        factor = np.clip(size / self.largest(x), 1e-6, 1e6)
        if self.random.random() < 0.25:
            return x
        return self.add("Mul", np.multiply, x, self.weight(np.full(WIDTH, factor)))

    def positive(self, x):
        if self.random.random() < 0.5:
            return self.add("Abs", np.abs, x)
        return self.add("Mul", np.multiply, x, x)

    def product(self, x):
        if self.random.random() < 0.5:
            return self.add("Mul", np.multiply, x, self.other())
        matrix = self.weight(self.random.normal(0, self.scale(), (WIDTH, WIDTH)))
        return self.add("MatMul", np.matmul, x, matrix)

    def sum(self, x):
        if self.random.random() < 0.3:
            mean = self.add("ReduceMean", lambda v: v.mean(-1, keepdims=True), x, axes=[-1])
            return self.add("Sub", np.subtract, x, mean)
        operator = self.pick([("Add", np.add), ("Sub", np.subtract)])
        return self.add(*operator, x, self.other(self.largest(x)))

    def division(self, x):
        return self.add("Div", np.divide, *self.pick([(x, self.other()), (self.other(), x)]))

    def root(self, x):
        return self.add("Sqrt", np.sqrt, self.positive(x))

    def logarithm(self, x):
        return self.add("Log", np.log, self.positive(x))

    def exponential(self, x):
        return self.add("Exp", np.exp, self.near(x, self.random.uniform(1, 30)))

    def norm(self, x):
        epsilon = self.pick([1e-5, 1e-12])
        gain = self.weight(self.random.normal(1, 0.2, WIDTH))
        return self.add(
            "LayerNormalization", lambda v, g: layer_norm(v, g, epsilon), x, gain, epsilon=epsilon
        )

    def softmax(self, x):
        return self.add("Softmax", softmax, self.near(x, self.random.uniform(1, 30)))

    def activation(self, x):
        operators = [
            ("Relu", lambda v: np.maximum(v, 0)),
            ("LeakyRelu", lambda v: np.where(v > 0, v, v / 100)),
            ("Sigmoid", lambda v: np.exp(-np.logaddexp(0, -v))),
            ("Tanh", np.tanh),
            ("Softplus", lambda v: np.logaddexp(0, v)),
        ]
        return self.add(*self.pick(operators), self.near(x, 5) if self.pick([0, 1]) else x)

    def comparison(self, x):
        y = self.other(self.largest(x))
        if self.random.random() < 0.5:
            return self.add(*self.pick([("Max", np.maximum), ("Min", np.minimum)]), x, y)
        return self.add("Where", np.where, self.add("Less", np.less, x, y), x, self.other())

    @staticmethod
    def in_type(inputs, dtype):
        return {name: array.astype(dtype) for name, array in inputs.items()}

    def expected(self, inputs):
        """The output, or None where float32 itself has no sure answer."""
        with np.errstate(all="ignore"):
            exact, single = (
                self.output.compute(self.in_type(inputs, t)) for t in (np.float64, np.float32)
            )
        return exact if np.isfinite(exact).all() and is_close(single, exact, MARGIN / 10) else None

    def save(self, path):
        inputs = [port(name, ["rows", WIDTH]) for name in self.inputs]
        save_model(path, self.nodes, inputs, [port(self.output.name, None)], self.weights)


def is_close(got, expected, margin=MARGIN):
    return np.abs(got - expected).max() <= margin * max(1.0, np.abs(expected).max())


def save_inputs(folder, inputs):
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    return [folder / f"{name}.npy" for name in inputs]


def run_stored(cluster, folder, graph, inputs):
    """One of OUTCOMES, and what castor said."""
    flags = ["-o", folder / "out", "--stats", folder / "stats.json"]
    done = cluster.castor("run", "random", *save_inputs(folder, inputs), *flags, status=None)
    assert done.returncode in (0, 2), done.stderr
    if done.returncode:
        return "refused", done.stderr
    if json.loads((folder / "stats.json").read_text()).get("doubtful"):
        return "warned", done.stderr
    right = is_close(np.load(folder / "out" / f"{graph.output.name}.npy"), graph.expected(inputs))
    return "right" if right else "wrong in silence", ""


def try_graph(cluster, folder, graph):
    """Yields each way of running the graph, its outcome, and what castor said."""
    graph.save(folder / "model.onnx")
    fresh = graph.draw(2 * ROWS)
    calibrate = ["--calibrate", *save_inputs(folder, graph.inputs)]
    jobs = {"uncalibrated": graph.inputs}, {"calibrated": graph.inputs, "on new inputs": fresh}
    for flags, ways in zip(([], calibrate), jobs, strict=True):
        put = cluster.castor("model", "put", "random", folder / "model.onnx", *flags, status=None)
        assert put.returncode in (0, 2), put.stderr
        for way, inputs in ways.items():
            if graph.expected(inputs) is None:
                continue
            if put.returncode:
                yield way, "refused", put.stderr
            else:
                yield way, *run_stored(cluster, folder, graph, inputs)


def graphs(count, seed=0):
    """Yields seeds and their graphs, skipping those that have no sure answer."""
    while count:
        graph = RandomGraph(seed)
        if graph.expected(graph.inputs) is not None:
            count -= 1
            yield seed, graph
        seed += 1


def print_counts(done, counts):
    print(f"After {done} graphs:")
    for way, found in counts.items():
        print(f"  {way}: " + ", ".join(f"{found[each]} {each}" for each in OUTCOMES), flush=True)


def main(count=1000, first_seed=0):
    counts = {}
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name) / "cluster") as cluster:
        cluster.start()
        for done, (seed, graph) in enumerate(graphs(count, first_seed), 1):
            for way, outcome, said in try_graph(cluster, Path(name), graph):
                counts.setdefault(way, Counter())[outcome] += 1
                if outcome == OUTCOMES[-1] or (outcome != "right" and way == "calibrated"):
                    operators = " ".join(each.op_type for each in graph.nodes)
                    print(f"seed {seed}, {way}: {outcome}: {operators}", said.strip(), flush=True)
            if done % 100 == 0 or done == count:
                print_counts(done, counts)
    return any(found[OUTCOMES[-1]] for found in counts.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
