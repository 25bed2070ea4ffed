# `accurate`, stage 4 of 4, with --from STAGE_3. It runs twice, once with --set close_ups=0.12, and the two are averaged.
val_fraction: 0
epochs: 12
learning_rate: 1.0e-3
encoder_rate: 6.0e-5
layer_decay: 0.85
frozen_layers: 3
weight_decay: 0.05
scales: [1]
zoom: [0.7, 1.4]
polyp_free_share: 0.3
