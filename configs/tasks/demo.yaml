# A small network from random weights: enough for phantoms, in about a minute on a CPU, with no download.
architecture: CFAPVT
encoder: resnet10t
pretrained: false
image_size: 96
epochs: 12
val_interval: 3
learning_rate: 4.0e-3
encoder_rate: 2.0e-3
scales: [1]
appearance: 0.3
degradation: 0
polyp_free_share: 0.15
