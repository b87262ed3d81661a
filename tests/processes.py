"""Running a program in a Python of its own."""

import os
import subprocess
import sys

import pytest

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def python(program, *arguments, **environment):
    """``program`` is its text, or the path of a script."""
    command = [sys.executable, *(["-P", "-c", program] if isinstance(program, str) else [program]), *arguments]
    outcome = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert outcome.returncode == 0, outcome.stderr
    return outcome
