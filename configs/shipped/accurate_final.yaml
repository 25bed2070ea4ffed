# `accurate`, stage 3 of 4, with --from STAGE_2: a fit on all images at the size that the model runs at.
val_fraction: 0
image_size: 308
epochs: 9
learning_rate: 6.0e-4
encoder_rate: 4.0e-5
layer_decay: 0.85
frozen_layers: 3
weight_decay: 0.05
scales: [1]
zoom: [0.7, 1.4]
polyp_free_share: 0.3
