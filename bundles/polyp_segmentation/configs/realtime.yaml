# The `realtime` model. Give this after inference.yaml.
network_def:
  _target_: polyp_monai.networks.CFAPVT
  pretrained: false
  encoder: edgenext_small.usi_in1k
  presence: true
  second_look: true
weights: realtime.pt
image_size: 256
detection_threshold: 0.695
