# The shipped `accurate` model. It starts from release 0.2.0's: see the model card for the commands.
architecture: CFAPVT
encoder: vit_small_patch14_dinov2
network_args: {width: 48, half_turn: false}
image_size: 280
epochs: 8
val_interval: 8  # keep the last epoch
learning_rate: 1.0e-3
encoder_rate: 6.0e-5
layer_decay: 0.85
frozen_layers: 5
weight_decay: 0.05
scales: [1]
zoom: [0.7, 1.4]
frames_per_group: 40
polyp_free_repeats: 2
polyp_free_share: 0.12
close_ups: 0.15
