"""The wheel that `make wheel` leaves."""

import re
import zipfile

from installing import assert_works, install, output_of, the_wheel

SYSTEM_LIBRARIES = r"(linux-vdso|.*ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s))\.so\.\d"


def test_one_wheel_serves_every_python_and_is_typed():
    assert re.fullmatch(r"castor_mpc-[\d.]+-py3-none-manylinux.*\.whl", the_wheel().name)
    assert "castor_mpc/py.typed" in zipfile.ZipFile(the_wheel()).namelist()


def test_it_runs_in_a_new_environment_on_its_own_libraries(tmp_path):
    install(tmp_path / "venv", the_wheel())
    assert_works(tmp_path / "venv/bin")
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    installed = {folder.name.split("-")[0] for folder in packages.glob("*.dist-info")}
    assert installed == {"castor_mpc", "cffi", "numpy", "pycparser"}
    for line in output_of("ldd", packages / "castor_mpc/_native/castor").splitlines():
        assert str(packages) in line or re.fullmatch(SYSTEM_LIBRARIES, line.split()[0])
