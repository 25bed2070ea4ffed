# Scores this bundle's model on labelled data, and writes the tables, a CSV per image and a report to output_dir.
dataset_dir: null  # a folder or a CSV manifest
output_dir: evaluation
accelerator: auto  # auto, cpu, cuda or cuda:N
tiles: 1
model: "@bundle_root"  # or another bundle, or a shipped model's name

imports:
  - $import polyp_monai.bundle as polyp
bundle_root: $polyp.root()
device: $polyp.pick_device(@accelerator)
stored: $polyp.StoredModel.find(@model)
network_def: $@stored.load()
listing: $polyp.list_pairs(@dataset_dir)

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: polyp_monai.bundle.LoadImageRGBd}
    - _target_: polyp_monai.bundle.PrepareFramed
      size: $@stored.spec.image_size * @tiles
      field_of_view: $@stored.spec.field_of_view
dataset:
  _target_: Dataset
  data: $polyp.as_items(@listing.samples)
  transform: "@preprocessing"
dataloader: {_target_: DataLoader, dataset: "@dataset"}
inferer: {_target_: polyp_monai.bundle.FrameInferer, size: $@stored.spec.image_size}
postprocessing: {_target_: polyp_monai.bundle.RestoreFramed, threshold: $@stored.spec.threshold}
handlers:
  - {_target_: polyp_monai.bundle.ScoreFrames, listing: "@listing", model: $@stored.name, output_dir: "@output_dir"}
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataloader"
  network: $@network_def.to(@device)
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"

initialize:
  - $polyp.check_settings('evaluate')
evaluating:
  - $polyp.require(dataset_dir=@dataset_dir)
  - $polyp.run_evaluator(@evaluator)
run: "%evaluating"
