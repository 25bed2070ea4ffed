# The shipped `accurate` model, stage 1 of 4: most of the learning, at a size that is cheap to train.
architecture: CFAPVT
encoder: vit_small_patch14_dinov2
network_args: {width: 48, half_turn: true}
image_size: 224
epochs: 24
val_interval: 24  # keep the last epoch: stage 2 goes on from it
learning_rate: 1.5e-3
encoder_rate: 8.0e-5
layer_decay: 0.85
frozen_layers: 3
weight_decay: 0.05
scales: [1]
zoom: [0.65, 1.4]
degradation: 0
transplants: 0
