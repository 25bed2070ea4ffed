# The decoder for clicks and boxes, with --from MODEL. The model itself stays as it is.
network_args: {prompts: true}
epochs: 7
val_interval: 7
learning_rate: 2.0e-3
weight_decay: 0.05
average_decay: 0.99
frames_per_group: 30
scales: [1]
appearance: 0.6
degradation: 0.3

size: 224  # of a window; the model keeps its image_size
cache#size: 640
train#dataset#data: $@data.train_items(outlined=True)
train#preprocessing:
  _target_: Compose
  transforms:
    - "@load"
    - "@shrink"
    - {_target_: polyp_monai.bundle.RandPromptWindowd, keys: [image, label], size: "@size"}
    - {_target_: polyp_monai.bundle.RandGeometryd, keys: [image, label], size: "@size", flip: "@flip", rotate: false}
    - {_target_: polyp_monai.bundle.RandAppearanced, keys: image, strength: "@appearance"}
    - {_target_: polyp_monai.bundle.RandDegraded, keys: image, strength: "@degradation"}
train#step#_target_: polyp_monai.bundle.PromptStep
spec#image_size: "@image_size"
validate#dataset#data: $@data.validation_items(with_polyp_free=False, outlined=True)
validate#evaluator#iteration_update: $@train#step.validate
