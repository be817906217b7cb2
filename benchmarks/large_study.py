"""The driver's peak memory in a 100,000-trial study, and the time to resume it once finished.

    python benchmarks/large_study.py
    python benchmarks/large_study.py --steps 4000

Two test functions, four optimizers, five seeds and a 50×50 grid. Both figures are of the whole
command, start-up included, without the report; benchmarks/analyze.py measures that. Needs Linux.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq

STUDY = """
seeds: 5
tasks:
  quadratic: {{noise: 0.1, steps: {steps}}}
  mccormick: {{noise: 0.1, steps: {steps}}}
grid:
  gamma: {{log: [1e-4, 1e2], num: 50}}
  lambda: {{log: [1e-4, 1e2], num: 50}}
optimizers: [adafm, tiada, rsgda, vradagda]
"""


def measured(study: Path, out: Path) -> str:
    command = [sys.executable, "-m", "robustness", "run", study, "--out", out, "--no-report"]
    began, peak = time.monotonic(), 0
    with subprocess.Popen(command, stdout=sys.stderr) as driver:
        while driver.poll() is None:
            # wait4 would report the largest of the driver and its children.
            with suppress(OSError):
                status = Path(f"/proc/{driver.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+) kB", status))])
            time.sleep(0.05)
    if driver.returncode:
        sys.exit(driver.returncode)
    return f"{time.monotonic() - began:.1f} s, the driver's peak memory {peak * 1024 / 1e9:.2f} GB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200)
    with tempfile.TemporaryDirectory() as scratch:
        study, out = Path(scratch, "study.yaml"), Path(scratch, "store")
        study.write_text(STUDY.format(steps=parser.parse_args().steps))
        print(f"Training: {measured(study, out)}")
        print(f"Resuming it, finished: {measured(study, out)}")
        trials, points = (pq.read_table(out / name, columns=[]) for name in ("trials", "metrics"))
        size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
        print(f"{len(trials):,} trials, {len(points):,} metric values, {size / 1e6:.0f} MB")
