"""Random forests as the attributes of ONNX's tree operators, and their scores from NumPy."""

import itertools

import numpy as np
from onnx import numpy_helper

ORDERS = ("LEQ", "LT", "GTE", "GT")
MODES = (*ORDERS, "EQ", "NEQ", "MEMBER")  # numbered as TreeEnsemble has them
TESTS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal, np.isin)


class Forest:
    """Lopsided trees whose thresholds are values of x, so that there are many ties.

    A tree is a leaf's weights, or (feature, mode, values, where NaN goes, yes, no).
    """

    def __init__(self, random, x, trees, splits, columns=1, modes=ORDERS, missing=False):
        self.random, self.x, self.columns, self.modes = random, x, columns, modes
        self.missing = missing
        self.each = np.zeros((trees, len(x), columns))
        self.trees = [self.grow(scores, splits, np.ones(len(x), bool)) for scores in self.each]
        self.sums = self.each.sum(0)

    def share(self, splits):
        return int(self.random.integers(splits + 1))

    def grow(self, scores, splits, rows):
        if splits == 0:
            weights = self.random.normal(0, 1, self.columns).astype(np.float32)
            scores[rows] = weights
            return weights
        feature, mode = int(self.random.integers(self.x.shape[1])), self.random.choice(self.modes)
        column = self.x[:, feature]
        known = ~np.isnan(column)
        pool = column[known & rows] if (known & rows).any() else column[known]
        values = self.random.choice(pool, 3 if mode == "MEMBER" else 1)
        tracks = int(self.missing and self.random.integers(2))
        holds = TESTS[MODES.index(mode)](column, values) | (~known & (tracks == 1))
        first = self.share(splits - 1)
        yes = self.grow(scores, first, rows & holds)
        no = self.grow(scores, splits - 1 - first, rows & ~holds)
        return feature, str(mode), values.tolist(), tracks, yes, no

    def attributes(self, prefix="target"):
        """For the older operators. A set is a chain of equalities, as LightGBM's converter has."""
        nodes, votes = [], []

        def write(tree, ids, own, subtree):
            if not isinstance(subtree, tuple):
                nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
                votes.extend((tree, own, i, float(weight)) for i, weight in enumerate(subtree))
                return
            feature, mode, values, tracks, *sides = subtree
            yes, mode = next(ids), "BRANCH_" + mode.replace("MEMBER", "EQ")
            for value in values:
                no = next(ids)
                nodes.append((tree, own, mode, feature, value, yes, no, tracks))
                own = no
            write(tree, ids, yes, sides[0])
            write(tree, ids, own, sides[1])

        for tree, root in enumerate(self.trees):
            write(tree, itertools.count(1), 0, root)
        names = "treeids nodeids modes featureids values truenodeids falsenodeids"
        keys = [f"nodes_{name}" for name in [*names.split(), "missing_value_tracks_true"]]
        keys += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        lists = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
        how = dict(zip(keys, lists, strict=True))
        if self.x.dtype == np.float64:
            how["nodes_values_as_tensor"] = self.tensor(how.pop("nodes_values"))
        if prefix == "target":
            how["n_targets"] = self.columns
        return self.completed(how)

    def tensor(self, numbers):
        return numpy_helper.from_array(np.array(numbers, self.x.dtype))

    def completed(self, how):
        if not self.missing:
            del how["nodes_missing_value_tracks_true"]
        return {"domain": "ai.onnx.ml", **how}

    def ensemble(self):
        """For TreeEnsemble, whose leaves score one column each. Tree t scores column t."""
        nodes, leaves, members = [], [], []

        def write(column, subtree):
            if not isinstance(subtree, tuple):
                leaves.append((column, subtree[0]))
                return len(leaves) - 1, 1
            feature, mode, values, tracks, yes, no = subtree
            sides = *write(column, yes), *write(column, no)
            nodes.append((feature, tracks, *sides, MODES.index(mode), values[0]))
            members.extend([*values, np.nan] if mode == "MEMBER" else [])
            return len(nodes) - 1, 0

        roots = [write(tree, root)[0] for tree, root in enumerate(self.trees)]
        *lists, modes, splits = zip(*nodes, strict=True)
        names = "featureids missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
        how = {f"nodes_{name}": each for name, each in zip(names.split(), lists, strict=True)}
        columns, weights = zip(*leaves, strict=True)
        how |= {"tree_roots": roots, "n_targets": len(roots), "leaf_targetids": columns}
        how |= {"nodes_splits": self.tensor(splits), "leaf_weights": self.tensor(weights)}
        how["nodes_modes"] = numpy_helper.from_array(np.uint8(modes))
        if members:
            how["membership_values"] = self.tensor(members)
        return self.completed(how)


def hard_floats(random, rows, columns, dtype=np.float32, missing=0.0):
    """Numbers of every size with their neighbours, and zeros, infinities and the least floats."""
    reach = 38 if dtype == np.float32 else 150
    shape = rows // 2, columns
    x = (random.choice([-1, 1], shape) * 10 ** random.uniform(-reach, reach, shape)).astype(dtype)
    special = np.array([0, -0.0, 1e-35, -1e-35, 1e-45, np.inf, -np.inf, 3.4028235e38], dtype)
    x = np.where(random.random(shape) < 0.3, random.choice(special, shape), x)
    near = np.nextafter(x, dtype(0))
    if dtype == np.float64:
        near = np.where(np.isinf(x), x, near)
    x = np.vstack([x, near])
    return np.where(random.random(x.shape) < missing, dtype(np.nan), x)
