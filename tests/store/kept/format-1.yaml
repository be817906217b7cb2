# The study that wrote format-1/. Neither may change: later releases must open that store whole.
name: format-1
seeds: 2
tasks:
  toy: {workload: quadratic, noise: 0.01, steps: 200, eval_every: 100}
  auc: {workload: auc, steps: 20, eval_every: 10}
  gan: {workload: wgan-gp, steps: 4, eval_every: 2, eval_samples: 20}
optimizers:
  adafm: {gamma: [0.1, 1]}
  rsgda: {gamma: [0.01, 100], tasks: [toy]}
  tiada: {gamma: {log: [0.01, 1]}, search: {sampler: tpe, trials: 2}, tasks: [toy]}
  sgda: {gamma: {log: [1e-3, 0.1], num: 3}, lambda: {log: [0.1, 1], num: 3}, refine: true, tasks: [toy]}
