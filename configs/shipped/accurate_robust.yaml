# `accurate`, stage 2 of 4, with --from STAGE_1: poor frames and small polyps.
image_size: 252
epochs: 16
val_interval: 16  # keep the last epoch: stage 3 goes on from it
learning_rate: 1.0e-3
encoder_rate: 6.0e-5
layer_decay: 0.85
frozen_layers: 3
weight_decay: 0.05
scales: [1]
zoom: [0.7, 1.4]
polyp_free_share: 0.3
