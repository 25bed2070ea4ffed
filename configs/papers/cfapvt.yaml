# The CFA-PVT paper's recipe (section 3.1): Adam, and no clipping or flips.
architecture: CFAPVT
image_size: 352
batch_size: 16
epochs: 100
learning_rate: 1.0e-4
encoder_rate: 1.0e-4
weight_decay: 0
schedule: constant
scale_mode: each
clip: 0
average_decay: 0
flip: false
rotate: false
zoom: [1, 1]
appearance: 0
degradation: 0
polyp_free_share: 0
presence: false
field_of_view: false
