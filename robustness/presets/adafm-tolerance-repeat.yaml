# A second test of `tolerates-more` along `loss_scale`, which `adafm-tolerance` left open on four tasks
# and which `--until-decided` cannot settle. It has that study's cells for AdaFM and its three rivals,
# ten seeds that it never used, and nine levels throughout. `fashion-gan` is left out: it costs as much
# as the rest together, and there AdaFM is not good even at the base.
#
# Known when this file was fixed: all of `adafm-tolerance`. The trials are read once, alone, with
# Holm's method over all claims of this study, and once more with `--rival rsgda`.
name: adafm-tolerance-repeat
seeds: [5, 6, 7, 8, 9, 10, 11, 12, 13, 14]

tasks:
  digits-auc-5:
    {workload: auc, dataset: digits, imratio: 0.05, grad_evals: 1000, eval_every: 1000,
     vary: &scales {loss_scale: {log: [1e-4, 1e4], num: 9}}}
  digits-auc-30:
    {workload: auc, dataset: digits, imratio: 0.3, grad_evals: 1000, eval_every: 1000, vary: *scales}
  digits-gan: {workload: wgan-gp, dataset: digits, grad_evals: 1000, eval_every: 1000, vary: *scales}
  fashion-auc-5:
    {workload: auc, dataset: fashion-mnist, image_size: 14, model: cnn, width: 0.5, imratio: 0.05,
     grad_evals: 500, eval_every: 500, vary: *scales}
  fashion-auc-30:
    {workload: auc, dataset: fashion-mnist, image_size: 14, model: cnn, width: 0.5, imratio: 0.3,
     grad_evals: 500, eval_every: 500, vary: *scales}

optimizers:
  adafm: &adagrad
    - &large
      {gamma: {log: [0.1, 10], num: 5}, lambda: {log: [0.1, 10], num: 3},
       tasks: &auc [digits-auc-5, digits-auc-30, fashion-auc-5, fashion-auc-30]}
    - {gamma: {log: [0.1, 10], num: 5}, lambda: {log: [0.316227766017, 10], num: 4},
       tasks: &gan [digits-gan]}
  tiada: *adagrad
  rsgda:
    - *large
    - {gamma: {log: [0.01, 1], num: 5}, lambda: {log: [0.01, 0.316227766017], num: 4}, tasks: *gan}
    - {}
  wgan-adam:
    - {gamma: {log: [3.16227766017e-4, 0.0316227766017], num: 5}, lambda: {log: [1e-3, 0.1], num: 3},
       tasks: *auc}
    - {gamma: {log: [3.16227766017e-4, 0.0316227766017], num: 5},
       lambda: {log: [0.00316227766017, 0.1], num: 4}, tasks: *gan}
    - {}

names: {adafm: AdaFM, tiada: TiAda, rsgda: RSGDA, wgan-adam: WGAN-GP's Adam}

analysis: {subject: adafm, rivals: [rsgda, tiada, wgan-adam], good: 0.9}
