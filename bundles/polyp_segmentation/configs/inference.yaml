# Masks for a folder of stills, written to output_dir/masks. For video and reports, use `polyp-monai predict`.
dataset_dir: null
output_dir: predictions
accelerator: auto  # auto, cpu, cuda or cuda:N
tiles: 1  # above 1, also look at this many times the working size, in overlapping tiles

# The model. `Segmenter` reads these five entries as plain data.
network_def:
  _target_: polyp_monai.networks.CFAPVT
  pretrained: false
  encoder: vit_small_patch14_dinov2
  presence: true
  width: 48
  half_turn: true
weights: model.pt
image_size: 308
threshold: 0.5
detection_threshold: 0.0
field_of_view: true

imports:
  - $import polyp_monai.bundle as polyp
bundle_root: $polyp.root()
device: $polyp.pick_device(@accelerator)
network: $polyp.load_weights(@network_def, '/'.join([str(@bundle_root), 'models', @weights])).to(@device)

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: polyp_monai.bundle.LoadImageRGBd}
    - {_target_: polyp_monai.bundle.PrepareFramed, size: $@image_size * @tiles, field_of_view: "@field_of_view"}
dataset:
  _target_: Dataset
  data: $polyp.list_images(@dataset_dir, @output_dir)
  transform: "@preprocessing"
dataloader:
  _target_: DataLoader
  dataset: "@dataset"
inferer:
  _target_: polyp_monai.bundle.FrameInferer
  size: "@image_size"
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: polyp_monai.bundle.RestoreFramed, threshold: "@threshold"}
    - {_target_: polyp_monai.bundle.SaveImageMaskd}
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataloader"
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"

initialize:
  - $polyp.check_settings('inference')
inference:
  - $polyp.require(dataset_dir=@dataset_dir)
  - $polyp.run_evaluator(@evaluator)
run: "%inference"
