"""Each rule of scripts/check_layout.py, on a small tree that breaks only that rule."""

import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT

TREE = {
    "docs/architecture.md": "\n## Layers\n| `src/base` |\n| `src/net` |\n| `src/cli` |\n",
    "include/castor/key.h": "",
    "src/base/util.h": '#include "castor/key.h"',
    "src/net/shared.h": "void low(void);\nvoid high(void);",
    "src/net/low.c": '#include "net/shared.h"\nvoid low(void) {\n/* not high() */\n}',
    "src/net/high.c": '#include "base/util.h"\nvoid high(void) {\nlow();\n}',
    "src/cli/main.c": '#include "castor/key.h"',
    **{f"tests/unit/{number}.c": "" for number in range(20)},
}


def check(changes):
    for name, text in (TREE | changes).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    command = [sys.executable, ROOT / "scripts/check_layout.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_tree_in_order_passes():
    assert check({}) == (0, "")


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("src/base/a.c", '#include "net/shared.h"', "src/base may not include src/net/shared.h"),
        ("src/base/b/a.c", '#include "../../net/shared.h"', "may not include src/net/shared.h"),
        ("include/castor/a.h", "#include <base/util.h>", "include may not include src/base"),
        ("src/cli/a.c", '#include "base/util.h"', "src/cli may not include src/base/util.h"),
        ("src/other/a.c", "", "not in the table"),
        ("tests/unit/a.h", "", "tests/unit: 21 source files"),
        ("src/net/low.c", "void low(void) {\nhigh();\n}", "a circle: src/net/"),
        ("src/net/shared.h", '#include "net/low.c"', "a circle: src/net/"),
    ],
)
def test_each_fault_is_named(name, text, said):
    status, output = check({name: text})
    assert status == 1 and said in output and output.count("\n") == 1
