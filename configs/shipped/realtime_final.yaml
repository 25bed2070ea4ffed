# `realtime`, stage 2 of 2, with --from STAGE_1: a fit on all images at the size that the model runs at.
val_fraction: 0
image_size: 320
epochs: 12
learning_rate: 8.0e-4
encoder_rate: 1.5e-4
layer_decay: 0.75
weight_decay: 0.05
scales: [1]
zoom: [0.7, 1.4]
polyp_free_share: 0.3
