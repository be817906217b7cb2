"""The memory of the driver and of a worker, as a study of 400 small packs goes on.

python benchmarks/memory.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

STUDY = """
seeds: 2
tasks:
  auc: {workload: auc, dataset: digits, model: mlp, steps: 100}
grid:
  gamma: {log: [1e-4, 1e2], num: 40}
  lambda: {log: [1e-4, 1e2], num: 40}
optimizers: [adafm]
resources: {pack_size: 8, gpus_per_pack: 0}
"""

if __name__ == "__main__":
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(STUDY)
        command = ["robustness", "run", "study.yaml", "--out", "store", "--no-report"]
        with subprocess.Popen([sys.executable, "-m", *command], cwd=folder) as run:
            driver = psutil.Process(run.pid)
            while run.poll() is None:
                with suppress(psutil.Error):
                    busy = [p for p in driver.children(True) if "Trainable" in "".join(p.cmdline())]
                    if busy:
                        worker = max(process.memory_info().rss for process in busy)
                        samples.append((driver.memory_info().rss, worker))
                time.sleep(0.2)
    if run.returncode:
        sys.exit(run.returncode)
    for quarter in range(4):
        part = samples[len(samples) * quarter // 4 : len(samples) * (quarter + 1) // 4]
        driver, worker = (statistics.median(one) / 1e6 for one in zip(*part, strict=True))
        print(f"quarter {quarter + 1}: driver {driver:.0f} MB, worker {worker:.0f} MB")
