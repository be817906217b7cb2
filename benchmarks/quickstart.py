"""The time of `robustness run quickstart` with its report and an empty cache, and of `--help`.

python benchmarks/quickstart.py
"""

import os
import subprocess
import sys
import tempfile
import time

REPEATS = 3


def seconds(*words: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command, cold = [sys.executable, "-m", "robustness", *words], {"XDG_CACHE_HOME": folder}
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, env=os.environ | cold, capture_output=True, check=True)
        return time.perf_counter() - began


if __name__ == "__main__":
    for words in (["--help"], ["run", "quickstart"]):
        print(*words, *(f"{seconds(*words):.2f} s" for _ in range(REPEATS)), flush=True)
