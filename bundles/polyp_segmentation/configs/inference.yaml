# Masks for a folder of stills, written to output_dir/masks. For video and reports, use `polyp-monai predict`.
dataset_dir: null
output_dir: predictions
accelerator: auto  # auto, cpu, cuda or cuda:N

# The model. `Segmenter` reads these entries as plain data.
network_def:
  _target_: polyp_monai.networks.CFAPVT
  pretrained: false
  encoder: vit_small_patch14_dinov2
  presence: true
  width: 48
  half_turn: false
  second_look: true
weights: model.pt
image_size: 308
threshold: 0.5  # a pixel above this probability is polyp
detection_threshold: 0.741  # a region counts only if its highest probability exceeds this
field_of_view: true
tiles: 1  # above 1, also look at this many times the working size, in overlapping tiles

imports:
  - $import polyp_monai.bundle as polyp
running: {_target_: polyp_monai.bundle.RunningConfig}
bundle_root: $@running.root()
device: $polyp.pick_device(@accelerator)
network: $polyp.with_weights(@network_def, @bundle_root, @weights).to(@device)

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: polyp_monai.bundle.LoadImageRGBd, keys: image}
    - _target_: polyp_monai.bundle.PrepareFramed
      keys: image
      size: $@image_size * @tiles
      field_of_view: "@field_of_view"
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
    - _target_: polyp_monai.bundle.RestoreFramed
      keys: pred
      threshold: "@threshold"
      detection_threshold: "@detection_threshold"
    - {_target_: polyp_monai.bundle.WidthFirstd, keys: pred}
    - {_target_: polyp_monai.bundle.SaveImageMaskd, keys: pred, output_dir: "@output_dir"}
handlers: []
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataloader"
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"
save_execute_config: false  # with --tracking, MONAI would upload this config with its paths

initialize:
  - $polyp.check_config(@running)
inference:
  - $polyp.require(dataset_dir=len(@dataset))
  - $polyp.run_evaluator(@evaluator)
run: "%inference"
