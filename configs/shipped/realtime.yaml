# The shipped `realtime` model, stage 1 of 2.
architecture: CFAPVT
encoder: edgenext_small.usi_in1k
image_size: 256
epochs: 40
val_interval: 40  # keep the last epoch: stage 2 goes on from it
learning_rate: 2.0e-3
encoder_rate: 3.0e-4
layer_decay: 0.75
weight_decay: 0.05
scales: [1]
zoom: [0.7, 1.4]
polyp_free_share: 0.3
