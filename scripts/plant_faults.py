#!/usr/bin/python3
"""Plant leaks that keep the answers right, one at a time, and require a test to fail for each.

    scripts/plant_faults.py [WORD...]      the faults whose names have these words; by default all

It works on a copy of the sources in build/planted.
"""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "build/planted"


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    sound: str
    planted: str
    suite: str  # a Criterion program or a file of pytest's, which must fail


DRAWN = "    job_charge(self, PHASE_PRG);\n"
OPENS = "(pass->kernel == ELEMENT_mask || pass->kernel == ELEMENT_deal_mask)"
RUNTIME, DAEMON = "build/unit-runtime", "build/unit-daemon"
JOINT = "build/unit-joint"
STORE, ALARM = "tests/e2e/cluster/test_store.py", "tests/e2e/cluster/test_alarm.py"


def undrawn(name: str, condition: str, offset: str, size: str) -> Fault:
    """Every role leaves the same bytes of a stream zero."""
    zero = f"device->ops->zero(device, job_buffer(self, buffer) + {offset}, {size});"
    return Fault(name, "src/runtime/stream.c", DRAWN, f"if ({condition}) {zero}\n{DRAWN}", RUNTIME)


LAST_ROW = "pass->bytes - pass->args.record_bytes", "pass->args.record_bytes"
FAULTS = [
    undrawn("the last row of an opening is bare", f"{OPENS} && pass->last", *LAST_ROW),
    undrawn(
        "a partial row of an opening is bare",
        f"{OPENS} && pass->last && pass->args.params[0] % ROW_LANES",
        *LAST_ROW,
    ),
    undrawn("one word of an opening is bare", f"{OPENS} && pass->offset == 0", "0", "8"),
    undrawn(
        "the top bits of a rescaled factor are bare",
        f"{OPENS} && pass->args.params[6]",
        "0",
        "pass->bytes",
    ),
    undrawn(
        "one dealt plane is bare",
        "pass->kernel == ELEMENT_digits || pass->kernel == ELEMENT_deal_digits",
        "ROW_BYTES",
        "ROW_BYTES",
    ),
    undrawn(
        "the dealer's hashes for the alarm are bare",
        "pass->kernel == ELEMENT_range || pass->kernel == ELEMENT_deal_range",
        "ROW_BYTES",
        "ROW_BYTES",
    ),
    Fault(
        "two steps share a nonce",
        "src/runtime/stream.c",
        "pass->stream, pass->offset);",
        "pass->stream == 3 ? 2 : pass->stream, pass->offset);",
        RUNTIME,
    ),
    Fault(
        "each piece of a stream starts it again",
        "src/runtime/stream.c",
        "pass->stream, pass->offset);",
        "pass->stream, 0);",
        RUNTIME,
    ),
    Fault(
        "a cache's new row has the mask of the last step's",
        "src/runtime/state.c",
        "self->steps_done++;",
        "self->steps_done++; self->job->streams_used = 0;",
        RUNTIME,
    ),
    Fault(
        "a stream's next step forgets the alarm",
        "src/runtime/state.c",
        "if (p->outputs[i].index < 0)",
        "if (p->outputs[i].index < 0 && p->outputs[i].index != PORT_ALARM)",
        RUNTIME,
    ),
    Fault(
        "all weights have one nonce",
        "src/runtime/weights.c",
        "with->seeds[i], index,",
        "with->seeds[i], 0 * index,",
        STORE,
    ),
    Fault(
        "an upload's seeds are zero",
        "src/client/upload.c",
        "randombytes_buf(self->seeds, all);",
        "sodium_memzero(self->seeds, all);",
        DAEMON,
    ),
    Fault(
        "a job's seeds are zero",
        "src/daemon/peers.c",
        "randombytes_buf(seed, SEED_BYTES);",
        "sodium_memzero(seed, SEED_BYTES);",
        DAEMON,
    ),
    Fault(
        "a client's seeds are zero",
        "src/client/ports.c",
        "randombytes_buf(self->seeds, sizeof self->seeds);",
        "",
        DAEMON,
    ),
    Fault(
        "output shares leave with no sharing of zero",
        "src/runtime/job.c",
        "add.b_times = peer < self->config.role ? 1 : ~(uint64_t)0;",
        "",
        RUNTIME,
    ),
    Fault(
        "all outputs have one sharing of zero",
        "src/runtime/job.c",
        "self->exports++;",
        "self->exports;",
        DAEMON,
    ),
    Fault(
        "outputs leave unrounded",
        "src/arith/ports/outputs.c",
        "MAX(o.view->frac - bits, 0)",
        "0",
        ALARM,
    ),
    Fault(
        "outputs leave after a failure",
        "src/arith/ports/outputs.c",
        "finish_output(&b->released[i], &alarm);",
        "finish_output(&b->released[i], &(alarm_result){0});",
        "build/unit-arith",
    ),
    Fault(
        "the matching returns points in the order in which they came",
        "src/protocol/matching/private_id.c",
        "sorted(theirs, self->others), 2",
        "theirs, 2",
        "build/unit-protocol",
    ),
    Fault(
        "a joint job's unmatched rows leave",
        "src/arith/ports/joined.c",
        "v_mul(self->counted, well)",
        "v_expand(well, SHAPE(self->rows))",
        JOINT,
    ),
    Fault(
        "a joint job's provider has one pad for all slices",
        "src/daemon/joint/roster.c",
        "return (uint64_t)slice * count + piece;",
        "return piece;",
        JOINT,
    ),
]


def passes(suite: str) -> bool:
    """A build that fails is an error, and no catch."""
    program = "build/castor" if suite.endswith(".py") else suite
    subprocess.run(["make", "-s", "-j2", "CUDA=0", "WERROR=", program], cwd=COPY, check=True)
    command = [sys.executable, "scripts/run_tests.py", suite]
    return subprocess.run(command, cwd=COPY, stdout=subprocess.DEVNULL, check=False).returncode == 0


def is_caught(fault: Fault) -> bool:
    file = COPY / fault.file
    text = file.read_text()
    if text.count(fault.sound) != 1:
        sys.exit(f"{fault.file} no longer has one place to plant this: {fault.name}")
    file.write_text(text.replace(fault.sound, fault.planted))
    try:
        return not passes(fault.suite)
    finally:
        file.write_text(text)


def main() -> int:
    faults = [fault for fault in FAULTS if all(word in fault.name for word in sys.argv[1:])]
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=lambda at, _: ["build", ".git"] if at == str(ROOT) else [])
    for suite in sorted({fault.suite for fault in faults}):
        if not passes(suite):
            sys.exit(f"{suite} fails with nothing planted")
    caught = 0
    for fault in faults:
        found = is_caught(fault)
        caught += found
        print("caught" if found else "MISSED", fault.name, flush=True)
    print(f"{caught} of {len(faults)} caught")
    return int(caught < len(faults) or not faults)


if __name__ == "__main__":
    sys.exit(main())
