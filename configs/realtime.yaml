# The shipped `realtime` model, stage 1 of 2.
architecture: CFAPVT
encoder: mobilenetv3_large_100.ra_in1k
image_size: 256
epochs: 32
val_interval: 32  # keep the last epoch: stage 2 goes on from it
learning_rate: 2.0e-3
encoder_rate: 6.0e-4
weight_decay: 0.05
scales: [1]
zoom: [0.65, 1.4]
