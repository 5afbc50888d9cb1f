"""Time the Python package's `run` beside the C call under it, in turns and on one cluster.

make python-bench MODEL=FILE.onnx
"""

import statistics
import sys
import time
from collections.abc import Callable

import castor_mpc as castor
import numpy as np
from castor_mpc._arrays import numpy_type
from castor_mpc._library import check, ffi, lib

SECONDS = 20


def timed(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def main() -> None:
    with castor.InferenceSession(sys.argv[1]) as session:
        # Zeros, with 1 for every free size. A job's cost does not depend on its values.
        feed = {
            port.name: np.zeros(
                [size if isinstance(size, int) else 1 for size in port.shape],
                numpy_type(port.dtype),
            )
            for port in session.get_inputs()
        }
        inputs, result = session._model.take(feed), ffi.new("castor_result **")
        # The session's one client, which nothing else uses meanwhile.
        client = session._cluster._use(lambda client: client)

        def call_c() -> None:
            check(lib.castor_client_run(result, client, b"model", inputs, len(feed), ffi.NULL))
            lib.castor_result_free(result[0])

        call_c()
        turns, end = [], time.monotonic() + SECONDS
        while time.monotonic() < end:
            turns.append((timed(call_c), timed(lambda: session.run(None, feed))))
    c, python = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
    print(f"medians of {len(turns)} calls: C {c:.2f} ms, Python {python:.2f} ms")
    print(f"Python adds {python - c:.2f} ms, or {python / c - 1:.1%}")


if __name__ == "__main__":
    main()
