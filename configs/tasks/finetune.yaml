# Adapting a trained model to a few dozen or hundred images. `polyp-monai train --from` uses this by default.
epochs: 12
batch_size: 4
val_interval: 2
learning_rate: 1.5e-4
encoder_rate: 1.5e-5
layer_decay: 0.85
frozen_layers: 3
scales: [1]
