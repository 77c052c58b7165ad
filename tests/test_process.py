"""What every command sets up for its process."""

import os
import subprocess
import sys

import pytest

_WATCHED = """
import atexit, ctypes, resource, sys
from veilcap.cli import {module} as program
hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))
dumpable = lambda: ctypes.CDLL(None).prctl(3, 0, 0, 0, 0)
atexit.register(lambda: print("Łódź", resource.getrlimit(resource.RLIMIT_CORE), dumpable()))
program.main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux whether it would dump core")
@pytest.mark.parametrize(("module", "words"), [("app", "keygen my.key"), ("client", "--help")])
def test_no_core_dump_and_redirected_output_in_utf_8(tmp_path, module, words):
    command = [sys.executable, "-c", _WATCHED.format(module=module), *words.split()]
    ansi = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output(command, cwd=tmp_path, env=ansi)
    assert output.decode().splitlines()[-1] == "Łódź (0, 0) 0"
