#!/usr/bin/python3
"""Hold the tree to the table of layers in docs/architecture.md. `make lint` runs this.

- A layer includes only itself and those above it, and the command line only the public headers.
- No folder has more than 20 source files.
- The files of src/net do not use each other in a circle.
"""

import graphlib
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

MOST_FILES = 20
C_SUFFIXES = {".c", ".h", ".cu", ".cuh", ".cpp"}
ONLY_PUBLIC = Path("src/cli")
NO_CIRCLE = Path("src/net")


def sources(*folders: str | Path, suffixes: set[str] = C_SUFFIXES) -> list[Path]:
    return sorted(p for f in folders for p in Path(f).rglob("*") if p.suffix in suffixes)


def read_layers() -> list[Path]:
    section = Path("docs/architecture.md").read_text().partition("\n## Layers\n")[2]
    rows = re.findall(r"^\| `([\w/]+)` \|", section.partition("\n## ")[0], re.MULTILINE)
    return [Path(row) for row in rows]


def includes(file: Path) -> Iterator[Path]:
    """The files of this tree that it includes, found as the compiler finds them."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.MULTILINE):
        places = (folder / name for folder in (file.parent, Path("include"), Path("src"), Path()))
        if found := next((place for place in places if place.is_file()), None):
            yield Path(os.path.relpath(found))


def layer_problems() -> Iterator[str]:
    order = [Path("include"), *read_layers()]

    def depth(file: Path) -> int:
        return next((i for i, layer in enumerate(order) if layer in file.parents), len(order))

    for file in sources("include", "src", "kernels"):
        own = depth(file)
        if own == len(order):
            yield f"{file}: its folder is not in the table of layers"
            continue
        allowed = {0, own} if order[own] == ONLY_PUBLIC else set(range(own + 1))
        for header in includes(file):
            if depth(header) not in allowed:
                yield f"{file}: {order[own]} may not include {header}"


def size_problems() -> Iterator[str]:
    files = sources("include", "src", "kernels", "tests", suffixes=C_SUFFIXES | {".py"})
    for folder, count in Counter(file.parent for file in files).items():
        if count > MOST_FILES:
            yield f"{folder}: {count} source files, and the most is {MOST_FILES}"


def circle_problems() -> Iterator[str]:
    """A file and its header count as one. A shared header can hide a circle, so calls count too."""
    ignored = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
    definition = re.compile(r"^(?!static)\w[\w *]*?\b(\w+)\([^;{]*\) \{", re.MULTILINE)
    code = {file: ignored.sub("", file.read_text()) for file in sources(NO_CIRCLE)}
    homes = {name: file for file in code for name in definition.findall(code[file])}
    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for file in code:
        used = set(includes(file))
        if file.suffix == ".c":
            used |= {homes[word] for word in re.findall(r"\w+", code[file]) if word in homes}
        unit = str(file.with_suffix(""))
        graph.add(unit, *sorted({str(other.with_suffix("")) for other in used} - {unit}))
    try:
        graph.prepare()
    except graphlib.CycleError as circle:
        yield "a circle: " + " uses ".join(reversed(circle.args[1]))


def main() -> int:
    problems = [*layer_problems(), *size_problems(), *circle_problems()]
    for problem in problems:
        print(problem)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
