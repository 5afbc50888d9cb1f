"""Help, suggestions and completion."""

import re
import shlex
import subprocess

import pytest
from harness import castor, refusal


def command_names():
    listing = castor("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+(?: \w+)?)  ", listing, re.MULTILINE)


def test_every_command_has_help_with_an_example_that_parses():
    names = command_names()
    assert {"run", "party", "dealer", "model put", "inspect", "check", "bench"} <= set(names)
    for name in names:
        text = castor(*name.split(), "--help").stdout
        assert text.startswith(f"Usage: castor {name}")
        assert castor("help", *name.split()).stdout == text
        shown = text.split("Example:\n")[1].replace("\\\n", "")
        examples = re.findall(rf"castor ({name}\b[^|<>)\n]*)", shown)
        assert examples, name
        for example in examples:
            castor(*shlex.split(example), "--help")


def test_version():
    assert re.fullmatch(r"castor \d+\.\d+\.\d+\n", castor("--version").stdout)


@pytest.mark.parametrize("words", [[], ["model"]])
def test_with_no_command_the_help_is_an_error(words):
    done = castor(*words, status=2)
    assert "model put" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["rnu"], "did you mean 'run'?"),
        (["staus"], "did you mean 'status'?"),
        (["model", "lst"], "did you mean 'model list'?"),
        (["modle", "put"], "did you mean 'model put'?"),
        (["version"], "did you mean '--version'?"),
        (["frobnicate"], "see 'castor --help'"),
        (["--quiet", "run"], "options go after the command"),
        (["run", "m.onnx", "--partys", "3"], "did you mean --parties?"),
        (["run", "m.onnx", "-o"], "--output needs a value"),
        (["run", "m.onnx", "--top", "1", "--top", "2"], "given twice"),
        (["run"], "run needs MODEL INPUT..."),
        (["run", "name", "x.npy"], "needs --cluster"),
        (["keygen", "a", "b"], "unexpected argument 'b'"),
        (["\033[2Jrun"], "'?[2Jrun'"),
    ],
)
def test_a_mistake_gets_advice(words, advice):
    assert advice in refusal(*words)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ke", ["keygen"]),
        ("model ''", ["put", "set", "list", "show", "rm", "--help"]),
        ("run m.onnx --f", ["--format", "--frac-bits"]),
        ("run m.onnx --format j", ["json"]),
        ("model put --pub", ["--public", "--public-weights"]),
        ("run m", []),
    ],
)
def test_completion(typed, offered):
    script = castor("completion").stdout
    script += f"COMP_WORDS=(castor {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _castor\n"
    script += 'echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered
