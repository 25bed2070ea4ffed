# `realtime`, stage 2 of 2, with --from STAGE_1: a short fit on all images at the size that the model runs at.
val_fraction: 0
image_size: 320
epochs: 6
learning_rate: 7.0e-4
encoder_rate: 2.0e-4
weight_decay: 0.05
scales: [1]
zoom: [0.65, 1.4]
