# Do the convolutional AUC models learn? Give the images with --set 'tasks.*.path=FOLDER'.
seeds: 1
tasks:
  cnn: &task {workload: auc, dataset: cifar10, model: cnn, imratio: 0.1, batch_size: 128, steps: 1000}
  resnet20: {<<: *task, model: resnet20, steps: 300, eval_every: 100}
optimizers:
  adafm:
    - {gamma: [0.3, 1, 3], lambda: 1, tasks: [cnn]}
    - {gamma: [0.3, 1], lambda: 1, tasks: [resnet20]}
