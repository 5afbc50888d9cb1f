"""scripts/gpu-check on the CUDA test double, and its bundle on a host with no GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import CASTOR, ROOT

BUILD = Path(CASTOR).parent


def gpu_check(script=ROOT / "scripts/gpu-check", models=(), **variables):
    environment = {**os.environ, **variables}
    return subprocess.run([script, "48", *models], capture_output=True, text=True, env=environment)


def test_it_passes_on_a_good_device():
    """The comparison of kernels is left out, since it is tests/unit/cuda."""
    done = gpu_check(
        models=["resnet_tiny", "bert_tiny"],
        CASTOR=f"{CASTOR}-double",
        GPU_COMPARE="true",
        MAKE_MODEL=BUILD / "make-model",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr.count("2 parties on mixed devices") == 2
    assert "ring_gemm" in done.stdout
    assert done.stderr.count("Milliseconds in each role") == 2
    figures = r"^(\w+): (\S+) s .*floor (\S+) s \(GPU (\S+), bus (\S+), host (\S+)\)"
    found = re.findall(figures, done.stdout.split("=== whole models")[1], re.MULTILINE)
    assert [name for name, *_ in found] == ["resnet_tiny", "bert_tiny"]
    for seconds, floor, *parts in (map(float, numbers) for _, *numbers in found):
        assert min(seconds, *parts) > 0
        assert floor == max(parts)
    assert done.stdout.endswith("gpu-check: passed\n")


def test_it_finds_cublaslt_in_a_python_environment(tmp_path):
    library = tmp_path / "site packages/nvidia/cu13/lib/libcublasLt.so.13"
    library.parent.mkdir(parents=True)
    library.touch()
    program = tmp_path / "needs-the-library"
    program.write_text(
        '#!/bin/sh\n[ "$1" = run ] && exit 1\n'
        '[ -e "${LD_LIBRARY_PATH##*:}/libcublasLt.so.13" ] && echo int8 tensor cores && exit\n'
        "echo plain kernels: cannot load libcublasLt.so.13\n"
    )
    program.chmod(0o755)
    programs = {"CASTOR": program, "GPU_COMPARE": "true"}
    assert "tensor cores" not in gpu_check(**programs, PYTHON="false").stdout
    done = gpu_check(**programs, PYTHON=sys.executable, PYTHONPATH=tmp_path / "site packages")
    assert f"Using {library}\nint8 tensor cores" in done.stdout


def test_it_fails_on_a_device_that_is_refused():
    done = gpu_check(
        CASTOR=f"{CASTOR}-double", GPU_COMPARE="true", CUDA_DOUBLE_FAULT="wrong-kernel"
    )
    assert done.returncode == 1
    assert "FAILED: no job runs on the GPU" in done.stderr


def test_it_names_each_stage_that_fails():
    program = Path("wrong-when-mixed")
    program.write_text(
        '#!/bin/sh\necho y\ncase "$*" in *cpu,cuda,cpu) echo 0.51 ;; *) echo 0.5 ;; esac\n'
    )
    program.chmod(0o755)
    done = gpu_check(CASTOR=program.resolve(), GPU_COMPARE="false")
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "gpu-check: FAILED: kernels against the CPU",
        "gpu-check: FAILED: a job on cpu,cuda,cpu",
    ]


def test_it_does_not_wait_for_a_daemon_that_has_ended():
    program = Path("without-a-dealer")
    program.write_text(
        '#!/bin/sh\ncase "$1" in\n'
        "party) exec sleep 600 ;;\n"
        "dealer) echo the port is taken >&2; exit 1 ;;\n"
        "status) echo >>asked; exit 1 ;;\n"
        'bench) for op; do echo "{\\"op\\": \\"${op%:*}\\", \\"throughput\\": 1}"; done ;;\n'
        "*) echo y; echo 0.5 ;;\nesac\n"
    )
    program.chmod(0o755)
    done = gpu_check(models=["bert_tiny"], CASTOR=program.resolve(), GPU_COMPARE="true")
    assert done.stderr.splitlines() == ["gpu-check: FAILED: a cluster on the GPU"]
    assert "the port is taken" in done.stdout
    assert len(Path("asked").read_text()) < 300


def test_the_bundle_runs_on_its_own_libraries(tmp_path):
    subprocess.run(["tar", "-xzf", BUILD / "castor-gpu.tar.gz"], check=True)
    top = tmp_path / "castor-gpu"
    done = gpu_check(top / "scripts/gpu-check", CASTOR="", LD_DEBUG="libs")
    assert done.returncode == 1
    assert "cuda:0 is not available" in done.stderr
    assert f"calling init: {top}/scripts/../lib/libnng.so" in done.stderr
    assert (top / "bin/make-model").exists()
    listing = [top / "bin/gpu-compare", "--list"]
    assert "gemm" in subprocess.run(listing, capture_output=True, text=True).stdout
