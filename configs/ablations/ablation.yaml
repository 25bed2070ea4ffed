# The short, equal budget of scripts/ablate.py.
encoder: resnet18.a1_in1k
image_size: 128
epochs: 3
val_interval: 3
learning_rate: 2.0e-3
encoder_rate: 5.0e-4
scales: [1]
polyp_free_share: 0
presence: false
