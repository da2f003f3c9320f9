"""A damaged compile cache costs only time."""

import os
import subprocess
import sys

SCRIPT = """
from ascend_lab.jit import compiled

@compiled
def triple(number):
    return 3 * number

print(triple(14), len(triple.stats.cache_hits))
"""


def test_an_emptied_or_cut_cache_is_made_again(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, script], env=environment, text=True).split()

    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert run() == ["42", "0"]
    for pattern, kept_bytes in (("*.nbi", 0), ("*.nbc", 100)):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:kept_bytes])
        assert run() == ["42", "0"]
    assert run() == ["42", "1"]
