# Is AdaFM tuning-free? The four claims, on small models. Three to four hours on two cores.
# docs/findings.md has the results, and the rule by which the window was set.
name: adafm-claim
seeds: 5

tasks:
  digits-auc-5: {workload: auc, dataset: digits, imratio: 0.05, steps: 1000, eval_every: 250}
  digits-auc-30: {workload: auc, dataset: digits, imratio: 0.3, steps: 1000, eval_every: 250}
  digits-gan: {workload: wgan-gp, dataset: digits, steps: 1000, eval_every: 250}
  fashion-auc-5:
    {workload: auc, dataset: fashion-mnist, image_size: 14, model: cnn, width: 0.5,
     imratio: 0.05, steps: 500, eval_every: 250}
  fashion-auc-30:
    {workload: auc, dataset: fashion-mnist, image_size: 14, model: cnn, width: 0.5,
     imratio: 0.3, steps: 500, eval_every: 250}
  fashion-gan:
    {workload: wgan-gp, dataset: fashion-mnist, image_size: 14, steps: 1000, eval_every: 250}

grid:
  gamma: {log: [1e-5, 1e3], num: 17}
  lambda: {log: [1e-5, 1e3], num: 17}

optimizers:
  adafm:
  adafm-coord:
  tiada:
  tiada-coord:
  rsgda: {beta: [0.1, 0.5, 0.9]}
  vradagda: {beta: [0.1, 0.5, 0.9]}
  adam:
