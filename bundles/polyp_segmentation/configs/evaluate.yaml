# Scores a model on labelled data, and writes the tables, a CSV per image and a report to output_dir.
# The model's entries of inference.yaml, such as threshold or tiles, can be given here or in a config before this one.
dataset_dir: null  # a folder, a manifest or an export
output_dir: evaluation
accelerator: auto  # auto, cpu, cuda or cuda:N
model: null  # another bundle or a shipped model's name, in place of this bundle's model

imports:
  - $import polyp_monai.bundle as polyp
running: {_target_: polyp_monai.bundle.RunningConfig}
bundle_root: $@running.root()
device: $polyp.pick_device(@accelerator)
stored: $polyp.model_to_evaluate(@running, @model, @bundle_root)
network: $@stored.load().to(@device)
data: {_target_: polyp_monai.bundle.ScoredData, dataset_dir: "@dataset_dir", model: "@stored"}

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: polyp_monai.bundle.LoadImageRGBd, keys: [image, label], samples: $@data.listing.samples}
    - _target_: polyp_monai.bundle.PrepareFramed
      keys: image
      size: $@stored.spec.image_size * @stored.spec.tiles
      field_of_view: $@stored.spec.field_of_view
dataset:
  _target_: Dataset
  data: $@data.items()
  transform: "@preprocessing"
dataloader: {_target_: DataLoader, dataset: "@dataset"}
inferer: {_target_: polyp_monai.bundle.FrameInferer, size: $@stored.spec.image_size}
postprocessing:
  _target_: Compose
  transforms:
    - _target_: polyp_monai.bundle.RestoreFramed
      keys: pred
      threshold: $@stored.spec.threshold
      detection_threshold: $@stored.spec.detection_threshold
handlers:
  - {_target_: polyp_monai.bundle.ScoreFrames, data: "@data", model: "@stored", output_dir: "@output_dir"}
key_metric: null
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataloader"
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  key_val_metric: "@key_metric"
  val_handlers: "@handlers"
save_execute_config: false  # with --tracking, MONAI would upload this config with its paths

initialize:
  - $polyp.check_config(@running)
evaluating:
  - $polyp.require(dataset_dir=@dataset_dir)
  - $polyp.run_evaluator(@evaluator)
run: "%evaluating"
