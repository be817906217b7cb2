# The AdaFM paper's Figures 2, 6 and 9: two test functions and a sweep of delta. Minutes on a CPU.
name: paper-test-functions
seeds: 3

tasks:
  # The paper gives neither the length nor the noise of this one.
  quadratic:
    {workload: quadratic, start: [0.1, 0], noise: 0.01, steps: 4000, eval_every: 10, batches: independent}
  # Noise of variance 0.1, from a standard normal start.
  mccormick:
    {workload: mccormick, noise: 0.316227766017, steps: 20000, eval_every: 100, batches: independent}

optimizers:
  adafm:
    - {gamma: 1, lambda: 0.2, delta: [0, 0.05, 0.1, 0.2, 0.3], tasks: [quadratic]}
    - {gamma: [1, 1/3, 0.2], lambda: 0.01, delta: 0.1, tasks: [mccormick]}
  tiada:
    - {gamma: 1, lambda: 0.2, delta: 0.1, tasks: [quadratic]}
    - {gamma: [1, 1/3, 0.2], lambda: 0.01, delta: 0.1, tasks: [mccormick]}
  rsgda: &fixed-rates
    - {gamma: 1, lambda: 0.2, tasks: [quadratic]}
    - {gamma: [1, 1/3, 0.2], lambda: 0.01, tasks: [mccormick]}
  vradagda: *fixed-rates

resources: {gpus_per_pack: 0}
