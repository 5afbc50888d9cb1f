"""Write cffi's module for the public headers, so that the package repeats none of them.

cffi_declarations.py OUTPUT.py < PREPROCESSED, which is what `cc -E -dD` makes of castor.h.
"""

import re
import sys

from cffi import FFI


def own_lines(preprocessed: str) -> str:
    """Leaves out the system's headers."""
    _, *parts = re.split(r'^# \d+ "(.*)".*$', preprocessed, flags=re.MULTILINE)
    files = zip(parts[::2], parts[1::2], strict=True)
    return "".join(text for name, text in files if name.startswith("include/castor/"))


def as_constant(directive: re.Match[str]) -> str:
    """cffi evaluates an enum's expression, if it has no cast, but not a macro's."""
    number = re.fullmatch(r"#define (\w+) ([-\d()<* ]+)", re.sub(r"\(\w+_t\)", "", directive[0]))
    return f"enum {{ {number[1]} = {number[2]} }};" if number and number[2].strip() else ""


def main() -> None:
    text = own_lines(sys.stdin.read()).replace('__attribute__((visibility("default")))', "")
    ffi = FFI()
    ffi.cdef(re.sub(r"^#.*", as_constant, text, flags=re.MULTILINE))
    # What the library returns as text is the caller's to free.
    ffi.cdef("void free(void *);")
    ffi.set_source("declarations", None)
    ffi.emit_python_code(sys.argv[1])


if __name__ == "__main__":
    main()
