# The AdaFM paper's Figures 3 and 7: deep AUC with ResNet20 on imbalanced CIFAR. For a GPU cluster.
# `robustness plan paper-auc --measure` gives the cost; `--only` and `--set` run a part.
name: paper-auc

# The paper shows single runs. Intervals and verdicts need three or more.
seeds: 1

tasks:
  cifar10-5: &task
    workload: auc
    dataset: cifar10  # downloaded once; or add `path`
    imratio: 0.05
    model: resnet20
    batch_size: 128
    weight_decay: 1e-4
    # The paper gives neither the length nor the size of a cut. These are LibAUC's.
    epochs: 100
    rate_cuts: [0.5, 0.75]
    rate_cut_factor: 10
    batches: independent
  cifar10-10: {<<: *task, imratio: 0.1}
  cifar10-30: {<<: *task, imratio: 0.3}
  cifar100-5: {<<: *task, dataset: cifar100}
  cifar100-10: {<<: *task, dataset: cifar100, imratio: 0.1}
  cifar100-30: {<<: *task, dataset: cifar100, imratio: 0.3}

optimizers:
  adafm: &narrow
    gamma: {linear: [0.1, 0.5], step: 0.1}
    lambda: {linear: [0.6, 1], step: 0.1}
  tiada: *narrow
  # One beta serves both players; `beta_x` and `beta_y` would cross them.
  rsgda: &wide
    gamma: {linear: [0.1, 1], step: 0.05}
    lambda: {linear: [0.1, 1], step: 0.05}
    beta: {linear: [0.05, 0.95], step: 0.05}
  vradagda: *wide
