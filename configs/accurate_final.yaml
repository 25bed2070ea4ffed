# `accurate`, stage 2 of 2, with --from STAGE_1: a short fit on all images at the size that the model runs at.
val_fraction: 0
image_size: 308
epochs: 5
learning_rate: 5.0e-4
encoder_rate: 3.0e-5
layer_decay: 0.85
frozen_layers: 3
weight_decay: 0.05
scales: [1]
zoom: [0.65, 1.4]
