# The first paper's recipe (Yan, Zhou and Wan, section 4.2).
architecture: MSIRANet
image_size: 256
batch_size: 16
epochs: 100
learning_rate: 1.0e-4
encoder_rate: 1.0e-4
schedule: constant
scale_mode: each
average_decay: 0
rotate: false
zoom: [1, 1]
appearance: 0
degradation: 0
polyp_free_share: 0
presence: false
field_of_view: false
