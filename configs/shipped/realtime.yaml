# The shipped `realtime` model. It starts from release 0.2.0's: see the model card for the commands.
architecture: CFAPVT
encoder: edgenext_small.usi_in1k
image_size: 256
epochs: 12
val_interval: 12  # keep the last epoch
learning_rate: 1.2e-3
encoder_rate: 2.0e-4
layer_decay: 0.75
weight_decay: 0.05
scales: [1]
zoom: [0.7, 1.4]
frames_per_group: 40
polyp_free_repeats: 2
polyp_free_share: 0.12
close_ups: 0.15
