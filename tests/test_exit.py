import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(not find_spec("triton"), reason="this build of torch has no Triton")
def test_a_command_that_has_loaded_triton_ends_quietly():
    program = "import triton.language, qdist.cli; qdist.cli.main()"
    ended = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, text=True, check=True)
    assert ended.stdout.startswith("qdist ") and not ended.stderr
