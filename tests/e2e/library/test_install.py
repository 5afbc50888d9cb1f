"""`make install`, `uninstall`, `dist` and `deb`, on the build that is under test."""

import os
import re
import shutil
import tarfile

import numpy as np
import pytest
from building import BUILD, SANITIZED, SANITIZERS, make, output_of
from harness import ROOT, assert_close, castor, save_mlp

PROGRAM = """
#include <castor/castor.h>
#include <stdio.h>

int main(void) {
    castor_model *model = NULL;
    if (castor_model_load(&model, "m.onnx", 0, 0) != CASTOR_OK)
        return 1;
    printf("castor %s takes %s\\n", castor_version(), castor_model_input(model, 0)->name);
    castor_model_free(model);
    return 0;
}
"""


def files_under(folder):
    return {str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_dir()}


def assert_runs_a_model(program):
    expected = save_mlp("m.onnx")
    np.save("x.npy", np.ones((1, 4)))
    output_of(program, "run", "m.onnx", "x.npy", "-o", "out")
    assert_close(np.load("out/y.npy"), expected(np.ones((1, 4))))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation under /opt/castor, staged in a folder whose name has a space."""
    stage = tmp_path_factory.mktemp("install") / "a stage"
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/castor")
    return stage / "opt/castor"


def test_the_installed_program_runs_a_model(prefix):
    assert_runs_a_model(prefix / "bin/castor")


def test_installed_files_name_the_prefix_and_not_the_stage(prefix):
    units = list(prefix.glob("lib/systemd/system/*.service"))
    assert units
    for unit in units:
        assert "ExecStart=/opt/castor/bin/castor " in unit.read_text()
    assert "prefix=/opt/castor\n" in (prefix / "lib/pkgconfig/castor.pc").read_text()
    completion = prefix / "share/bash-completion/completions/castor"
    assert completion.read_text() == castor("completion").stdout


def test_pkg_config_names_nothing_of_the_cuda_toolkit(prefix):
    assert "cuda" not in (prefix / "lib/pkgconfig/castor.pc").read_text().lower()


def test_the_installed_guides_link_to_installed_files(prefix):
    links = [
        page.parent / target
        for page in prefix.glob("share/doc/castor/**/*.md")
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_manual_page_has_the_commands_and_their_options(prefix):
    page = (prefix / "share/man/man1/castor.1").read_text().replace("\\-", "-")
    for part in [".SS castor run", ".SS castor model put", "--labels FILE", "EXIT STATUS"]:
        assert part in page
    assert "@" not in page


def test_the_libraries_export_the_public_functions_and_nothing_else(prefix):
    headers = "".join(path.read_text() for path in prefix.glob("include/castor/*.h"))
    declared = set(re.findall(r"CASTOR_API [^;(#]*?\b(castor_\w+)\(", headers))
    listed = ["nm", "--defined-only", "--extern-only", "--format=just-symbols"]
    exported = re.findall(r"(\w+)@@CASTOR_", output_of(*listed, "-D", prefix / "lib/libcastor.so"))
    assert set(exported) == declared, "scripts/package/exports.map lists the public functions"
    archived = set(output_of(*listed, prefix / "lib/libcastor.a").split())
    assert declared <= archived
    assert all(name.startswith("castor_") for name in archived)
    assert "[libcastor.so.0]" in output_of("readelf", "-d", prefix / "lib/libcastor.so")


def test_one_header_includes_all(prefix):
    included = re.findall(r'"castor/(.*)"', (prefix / "include/castor/castor.h").read_text())
    assert {*included, "castor.h"} == files_under(prefix / "include/castor")


@pytest.mark.parametrize(
    ("compiler", "static"),
    [("gcc -std=c11 -x c", False), ("g++ -std=c++11 -x c++", False), ("gcc -x c", True)],
)
def test_a_program_builds_with_pkg_config(prefix, compiler, static):
    os.symlink(prefix, "prefix")
    query = ["pkg-config", "--define-variable=prefix=prefix", "--cflags", "--libs"]
    flags = output_of(*query, *["--static"] * static, "prefix/lib/pkgconfig/castor.pc")
    flags = flags.replace("-lcastor", "-l:libcastor.a") if static else flags
    flags += " -Wall -Wextra -pedantic -Werror"
    output_of(*compiler.split(), "-", *flags.split(), *SANITIZERS, "-o", "program", input=PROGRAM)
    save_mlp("m.onnx")
    environment = {**os.environ, "LD_LIBRARY_PATH": "" if static else "prefix/lib"}
    version = castor("--version").stdout.strip()
    assert output_of("./program", env=environment) == f"{version} takes x\n"


def test_uninstall_removes_what_was_installed_and_no_more(prefix, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "opt/castor", symlinks=True)
    (copy / "bin/other").touch()
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt/castor")
    assert files_under(copy) == {"bin/other"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_tarball_has_every_tracked_file():
    make("dist")
    name = castor("--version").stdout.strip().replace(" ", "-")
    with tarfile.open(BUILD / f"{name}.tar.gz") as archive:
        packed = set(archive.getnames())
    tracked = output_of("git", "-C", ROOT, "ls-files").splitlines()
    assert {f"{name}/{path}" for path in tracked} <= packed
    assert f"{name}/build" not in packed


@pytest.fixture(scope="module")
def package():
    if SANITIZED:
        pytest.skip("no one packages a sanitized build")
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    make("deb")
    return max(BUILD.glob("castor_*.deb"), key=os.path.getmtime)


def test_the_package_names_its_libraries_and_runs(package):
    assert "libnng" in output_of("dpkg-deb", "--field", package, "Depends")
    output_of("dpkg-deb", "--extract", package, "root")
    assert_runs_a_model("root/usr/bin/castor")


@pytest.mark.skipif(not shutil.which("lintian"), reason="lintian is not installed")
def test_lintian_finds_no_error_in_the_package(package):
    output_of("lintian", "--fail-on", "error", package)
