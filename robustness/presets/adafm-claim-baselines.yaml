# What practitioners use, on the digits tasks of `adafm-claim`, whose trials it is read beside:
#   robustness analyze findings/adafm-claim findings/adafm-claim-baselines --at-grad-evals equal \
#       --rival rsgda --rival tiada --rival wgan-adam --out report
# It is there for `good_area` and the claim `wider`, in the whole window and with λ in [0.01, 10].
name: adafm-claim-baselines
seeds: 5

# Every 166 steps, so that steps of one, two and three gradients are all scored near 1,000 gradients.
tasks:
  digits-auc-5: {workload: auc, dataset: digits, imratio: 0.05, steps: 1000, eval_every: 166}
  digits-auc-30: {workload: auc, dataset: digits, imratio: 0.3, steps: 1000, eval_every: 166}
  digits-gan: {workload: wgan-gp, dataset: digits, steps: 1000, eval_every: 166}

# WGAN-GP costs the most. It has whole decades, and half decades where `adafm-tolerance` has cells.
optimizers:
  wgan-adam: &adam
    - &auc
      {gamma: {log: [1e-5, 1e3], num: 17}, lambda: {log: [1e-5, 1e3], num: 17},
       tasks: [digits-auc-5, digits-auc-30]}
    - &gan {gamma: {log: [1e-5, 1e3], num: 9}, lambda: {log: [1e-5, 1e3], num: 9}, tasks: [digits-gan]}
    - {gamma: {log: [3.16227766017e-4, 0.0316227766017], num: 5},
       lambda: {log: [0.00316227766017, 0.1], num: 4}, tasks: [digits-gan]}
  extra-adam: *adam
  optimistic-adam: *adam
  tiada-adam: *adam
  lookahead-adam: *adam
  sgda:
    - *auc
    - *gan
    - {gamma: {log: [0.01, 1], num: 5}, lambda: {log: [0.01, 0.316227766017], num: 4},
       tasks: [digits-gan]}
  neada:
    - *auc
    - *gan
    - {gamma: {log: [0.1, 10], num: 5}, lambda: {log: [0.316227766017, 10], num: 4},
       tasks: [digits-gan]}
  pesg: *auc
