# Does a narrow DCGAN learn? To skip the download, add --set tasks.dcgan.path=FOLDER.
seeds: 1
tasks:
  dcgan: {workload: wgan-gp, dataset: fashion-mnist, model: dcgan, width: 0.0625, steps: 1500, eval_every: 250}
optimizers:
  adafm: {order: alternating}
  adam: {gamma: 0.002, lambda: 0.002, beta1: 0.5, beta2: 0.9, order: alternating}
