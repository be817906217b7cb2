# Does one setting of AdaFM survive a change of the problem? The tasks of `adafm-claim`, with the
# same gradient budget for every optimizer. Run it with --until-decided. docs/findings.md has the results.
#
# Known when this file was fixed: all of `adafm-claim`; its reading through the symmetry of
# `loss_scale` (tolerances on AUC of 2.8 to 6.6 decades for AdaFM, 2.2 to 2.8 for RSGDA, and the whole
# range for TiAda and Adam); and a trained check of that on the digits AUC tasks at equal steps.
# The verdicts are Holm's, over all claims of this study. The main measure is `widest_tolerance`,
# and `default_tolerance` is the second. One further reading was fixed with them: `--rival rsgda`.
name: adafm-tolerance
seeds: 5

tasks:
  digits-auc-5:
    {workload: auc, dataset: digits, imratio: 0.05, grad_evals: 1000, eval_every: 1000,
     vary: &digits {loss_scale: {log: [1e-4, 1e4], num: 9}, width: [0.0625, 0.25, 6.25],
                    batch_size: [2, 16, 256]}}
  digits-auc-30:
    {workload: auc, dataset: digits, imratio: 0.3, grad_evals: 1000, eval_every: 1000, vary: *digits}
  digits-gan: {workload: wgan-gp, dataset: digits, grad_evals: 1000, eval_every: 1000, vary: *digits}
  fashion-auc-5:
    {workload: auc, dataset: fashion-mnist, image_size: 14, model: cnn, width: 0.5, imratio: 0.05,
     grad_evals: 500, eval_every: 500, vary: &fashion {loss_scale: {log: [1e-4, 1e4], num: 5}}}
  fashion-auc-30:
    {workload: auc, dataset: fashion-mnist, image_size: 14, model: cnn, width: 0.5, imratio: 0.3,
     grad_evals: 500, eval_every: 500, vary: *fashion}
  fashion-gan:
    {workload: wgan-gp, dataset: fashion-mnist, image_size: 14, grad_evals: 1000, eval_every: 1000,
     vary: *fashion}

# Each optimizer has 15 cells on AUC and 20 on WGAN-GP, and its default cell. They lie where
# `adafm-claim` found the good region of its kind: AdaGrad's, plain gradient steps, or Adam's.
optimizers:
  adafm: &adagrad
    - &large
      {gamma: {log: [0.1, 10], num: 5}, lambda: {log: [0.1, 10], num: 3},
       tasks: &auc [digits-auc-5, digits-auc-30, fashion-auc-5, fashion-auc-30]}
    - {gamma: {log: [0.1, 10], num: 5}, lambda: {log: [0.316227766017, 10], num: 4},
       tasks: &gan [digits-gan, fashion-gan]}
  tiada: *adagrad
  neada: *adagrad
  rsgda: &plain
    - *large
    - {gamma: {log: [0.01, 1], num: 5}, lambda: {log: [0.01, 0.316227766017], num: 4}, tasks: *gan}
    - {}
  sgda: *plain
  pesg: *large
  adam: &adam
    - &small
      {gamma: {log: [3.16227766017e-4, 0.0316227766017], num: 5}, lambda: {log: [1e-3, 0.1], num: 3},
       tasks: *auc}
    - {gamma: {log: [3.16227766017e-4, 0.0316227766017], num: 5},
       lambda: {log: [0.00316227766017, 0.1], num: 4}, tasks: *gan}
    - {}
  wgan-adam: *adam
  extra-adam: *adam
  optimistic-adam: *adam
  tiada-adam: *adam
  lookahead-adam: *adam
  vradagda:
    - *small
    - {gamma: {log: [1e-4, 0.01], num: 5}, lambda: {log: [0.1, 3.16227766017], num: 4}, tasks: *gan}
    - {}

names:
  {adafm: AdaFM, tiada: TiAda, neada: NeAda, rsgda: RSGDA, sgda: SGDA, pesg: PESG, adam: Adam,
   wgan-adam: WGAN-GP's Adam, extra-adam: ExtraAdam, optimistic-adam: Optimistic Adam,
   tiada-adam: TiAda-Adam, lookahead-adam: Lookahead Adam, vradagda: VRAdaGDA}

analysis: {subject: adafm, rivals: [rsgda, tiada, wgan-adam], good: 0.9}
