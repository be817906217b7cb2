seeds: 3
tasks:
  attack: {workload: "adversarial.py:Adversarial", radius: 0.05, steps: 200}
grid:
  gamma: {log: [1e-2, 1e2], num: 5}
  lambda: {log: [1e-2, 1e2], num: 3}
optimizers:
  adafm:
  sgda:
