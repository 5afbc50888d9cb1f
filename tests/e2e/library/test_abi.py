"""Programs built against a released version still compile, load and run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from building import BUILD, SANITIZERS, output_of
from harness import CASTOR, ROOT, castor

RELEASES = sorted(Path(__file__).parent.glob("abi-*.def"))
CHECKS = """
#include <castor/castor.h>
#define SAME(a, ...) __builtin_types_compatible_p(__typeof__(a), __VA_ARGS__)
#define FUNCTION(name, ...) _Static_assert(SAME(name, __VA_ARGS__), #name);
#define TYPE FUNCTION
#define VALUE(name, number) _Static_assert(name == number, #name);
#define SIZE(name, bytes) _Static_assert(sizeof(name) == bytes, #name);
#define LEAST_SIZE(name, bytes) _Static_assert(sizeof(name) >= bytes, #name);
#define FIELD(name, field, offset, ...) _Static_assert( \\
    offsetof(name, field) == offset && SAME(((name *)0)->field, __VA_ARGS__), #name "." #field);
"""


def functions_of(release):
    return set(re.findall(r"^FUNCTION\((\w+),", release.read_text(), re.MULTILINE))


def compile_checks(release, headers):
    command = ["gcc", "-std=c11", "-fsyntax-only", f"-I{headers}", "-xc", "-"]
    source = CHECKS + release.read_text()
    return subprocess.run(command, input=source, capture_output=True, text=True)


@pytest.fixture
def library():
    return BUILD / f"libcastor.so.{castor('--version').stdout.split()[1]}"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_types_offsets_and_values_are_as_released(release):
    done = compile_checks(release, ROOT / "include")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("header", "old", "new", "named"),
    [
        ("status.h", "CASTOR_BUSY = 7", "CASTOR_BUSY = 70", "CASTOR_BUSY"),
        ("session.h", "uint64_t rounds;", "uint32_t rounds;", "castor_session_cost.rounds"),
        ("session.h", "int castor_session_party(", "long castor_session_party(", "session_party"),
    ],
)
def test_a_changed_header_is_noticed(header, old, new, named):
    changed = Path(shutil.copytree(ROOT / "include", "include")) / "castor" / header
    changed.write_text(changed.read_text().replace(old, new))
    done = compile_checks(RELEASES[0], "include")
    assert done.returncode != 0 and named in done.stderr


def test_no_struct_with_a_size_ends_in_padding():
    """A field that a later version put there would not change the size, and so be read unset."""
    headers = "".join(path.read_text() for path in (ROOT / "include/castor").glob("*.h"))
    code = re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)
    ends = re.findall(r"\{\s*size_t size;[^}]*?(\w+);\s*\} (\w+);", code)
    assert {"castor_run_options", "castor_buffer"} <= {name for _, name in ends}
    checks = Path("ends.def")
    checks.write_text(
        "".join(
            f"SIZE({name}, offsetof({name}, {last}) + sizeof((({name} *)0)->{last}))\n"
            for last, name in ends
        )
    )
    done = compile_checks(checks, ROOT / "include")
    assert done.returncode == 0, done.stderr


def test_each_function_is_in_the_node_of_the_release_that_added_it(library):
    listed = output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    nodes = dict(name.partition("@@")[::2] for name in listed if not name.startswith("CASTOR_"))
    earlier = set()
    for release in RELEASES:
        node = release.stem.replace("abi-", "CASTOR_")
        assert {name for name in nodes if nodes[name] == node} == functions_of(release) - earlier
        earlier |= functions_of(release)
    current = "CASTOR_" + ".".join(library.name.split(".")[2:4])
    assert {nodes[name] for name in nodes.keys() - earlier} <= {current}


def test_a_binary_from_before_the_nodes_runs(library):
    """The library of 0.1.0 had no nodes, and one with its names alone stands in for it."""
    names = "".join(f"void {name}(void) {{}}\n" for name in functions_of(RELEASES[0]))
    soname = "libcastor.so.0"
    output_of("gcc", "-shared", f"-Wl,-soname,{soname}", "-xc", "-", "-o", soname, input=names)
    source = ROOT / "docs/examples/training.c"
    output_of("gcc", *SANITIZERS, f"-I{ROOT}/include", source, soname, "-o", "training")
    assert "CASTOR_" not in output_of("readelf", "--version-info", "training")
    os.remove(soname)
    os.symlink(library, soname)
    command = [sys.executable, ROOT / "scripts/run_parties.py", "--castor", CASTOR, "./training"]
    said = output_of(*command, env={**os.environ, "LD_LIBRARY_PATH": "."})
    assert said == "y = 2.00 a -3.00 b +0.50\n"
