"""run_spu.py CASE REPEATS: two SPU parties with semi2k in the 64-bit ring, on loopback.

SPU's wheel has no dealer program, so party 0 makes the triples, which is its default. That is
insecure, and saves SPU the dealer's traffic. The clock covers Runtime.run alone.
"""

import pickle
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from case import Case, run_roles
from spu import api, libspu
from spu.utils import frontend

PARTIES = 2
PATIENCE_MS = 600_000
CONFIG = libspu.RuntimeConfig(protocol=libspu.ProtocolKind.SEMI2K, field=libspu.FieldType.FM64)


def conv(x: Any, weights: Any, bias: Any = None, **attributes: Any) -> Any:
    padding = [(pad, pad) for pad in attributes["pads"][:2]]
    y = jax.lax.conv_general_dilated(x, weights, attributes["strides"], padding)
    return y if bias is None else y + bias.reshape(-1, 1, 1)


def max_pool(x: Any, kernel_shape: list[int], strides: list[int], pads: list[int], **_: Any) -> Any:
    padding = [(pad, pad) for pad in (0, 0, *pads[:2])]
    window, steps = (1, 1, *kernel_shape), (1, 1, *strides)
    return jax.lax.reduce_window(x, -jax.numpy.inf, jax.lax.max, window, steps, padding)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": jax.numpy.add,
    "Conv": conv,
    "Exp": jax.numpy.exp,
    "Flatten": lambda x, axis: x.reshape(*x.shape[:axis], -1),
    "Gemm": lambda x, weights, bias, **_: x @ weights.T + bias,
    "GlobalAveragePool": lambda x: x.mean((2, 3)),
    "MatMul": jax.numpy.matmul,
    "MaxPool": max_pool,
    "Mul": jax.numpy.multiply,
    "Reciprocal": jax.numpy.reciprocal,
    "Relu": jax.nn.relu,
    "Sigmoid": jax.nn.sigmoid,
    "Softmax": jax.nn.softmax,
}


def compile_case(case: Case) -> Any:
    secrets = case.secrets()
    executable, _ = frontend.compile(
        frontend.Kind.JAX,
        lambda *values: case.evaluate(OPERATORS, dict(zip(secrets, values, strict=True))),
        tuple(secrets.values()),
        {},
        list(secrets),
        [libspu.Visibility.VIS_SECRET] * len(secrets),
        lambda _: ["output"],
    )
    return executable


def connect(rank: int, ports: list[int]) -> Any:
    description = libspu.link.Desc()
    description.recv_timeout_ms = description.http_timeout_ms = PATIENCE_MS
    for port in ports:
        description.add_party(str(port), f"127.0.0.1:{port}")
    return libspu.link.create_brpc(description, rank)


def role(rank: int, folder: Path, repeats: int, ports: list[int]) -> None:
    link = connect(rank, ports)
    executable, runtime = compile_case(Case(folder)), api.Runtime(link, CONFIG)
    for name, shares in pickle.loads((folder / "shares").read_bytes()).items():
        runtime.set_var(name, shares[rank])
    seconds = []
    for _ in range(repeats):
        link.barrier()
        began = time.perf_counter()
        runtime.run(executable)
        link.barrier()
        seconds.append(time.perf_counter() - began)
    (folder / f"output{rank}").write_bytes(pickle.dumps((seconds, runtime.get_var("output"))))
    link.stop_link()


def free_ports() -> list[int]:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return [a.getsockname()[1], b.getsockname()[1]]


def main(folder: Path, repeats: int) -> None:
    case, io = Case(folder), api.Io(PARTIES, CONFIG)
    secret = libspu.Visibility.VIS_SECRET
    shares = {name: io.make_shares(values, secret) for name, values in case.secrets().items()}
    (folder / "shares").write_bytes(pickle.dumps(shares))
    run_roles(PARTIES, role, folder, repeats, free_ports())
    results = [pickle.loads((folder / f"output{rank}").read_bytes()) for rank in range(PARTIES)]
    case.record(results[0][0], io.reconstruct([share for _, share in results]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
