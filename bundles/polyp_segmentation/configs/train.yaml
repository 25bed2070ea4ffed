# Training. Each plain value is a setting: override it with --NAME VALUE, or with a recipe as a second config file.

# Data
dataset_dir: null  # a folder, a manifest or an export
output_dir: null  # empty, or an unfinished run to resume
val_dir: null  # separate validation data; without it, val_fraction of the groups is held out
val_fraction: 0.1  # 0 trains on everything and keeps the last epoch
val_interval: 1
seed: 0
fold: null  # such as [2, 5]: keep the second of five parts out of this run
frames_per_group: null  # the most frames that one patient or video gives to an epoch
polyp_free_repeats: 1  # how many times an epoch shows each real polyp-free frame

# Model. What is null stays as init_from has it, or else takes the value in its comment.
init_from: null  # a shipped model's name or a bundle; it decides the network
architecture: null  # MSIRANet; or CFAPVT. For any other, replace network_def.
encoder: null  # pvt_v2_b2; or another timm name
pretrained: true  # true, false or a weights file
network_args: {}  # the network's other arguments, such as {sara: false}
presence: null  # true: a head that judges whether the frame holds a polyp
image_size: null  # 256
field_of_view: null  # true: cut away the screen around the endoscope's picture
threshold: null  # 0.5: a pixel above this probability is polyp
detection_threshold: null  # 0: a region counts only if its highest probability exceeds this

# Optimisation
epochs: 60
batch_size: 8  # for each process
learning_rate: 1.0e-3
encoder_rate: 1.5e-4
layer_decay: 1.0  # each earlier encoder layer learns this many times as fast
frozen_layers: 0
weight_decay: 0.01
schedule: cosine  # with warm-up; or constant
clip: 0.5  # the bound on each element of the gradient; 0 for none
average_decay: 0.998  # weight averaging; 0 for none
scales: [0.75, 1, 1.25]
scale_mode: random  # one scale a batch; `each` steps at all of them

# Augmentation
flip: true
rotate: true
zoom: [0.75, 1.35]
appearance: 1.0  # the strength of colour, blur and noise
degradation: 1.0  # how often frames are hazy, soft, grey, torn or compressed
polyp_free_share: 0.25  # samples from which the polyp is removed
transplants: 0.5  # the share of edited samples that get a small pasted polyp, or mucosa in its place
close_ups: 0.0  # the share of unedited samples that zoom in on their polyp

# Machine
accelerator: auto  # auto, cpu, cuda or cuda:N
amp: true  # mixed precision, on a GPU or a CPU with bfloat16
compile: false
workers: null  # loader processes; by default none on a CPU and up to 8 with a GPU
cache_gigabytes: null  # for decoded images; by default a quarter of the free memory

# Tracking
tracking_enabled: true
experiment: polyp-monai
log_samples: false  # send file names and a few images to MLflow
save_execute_config: false  # with --tracking, MONAI would upload this config with its paths

imports:
  - $import polyp_monai.bundle as polyp
running: {_target_: polyp_monai.bundle.RunningConfig}
bundle_root: $@running.root()
device: $polyp.pick_device(@accelerator)

start: $polyp.starting_model(@init_from, @output_dir)
size: $polyp.working_size(@image_size, @start)
spec:
  _target_: polyp_monai.bundle.describe_model
  start: "@start"
  output_dir: "@output_dir"
  network_def: $polyp.own_network(@running)
  architecture: "@architecture"
  encoder: "@encoder"
  network_args: "@network_args"
  presence: "@presence"
  image_size: "@size"
  threshold: "@threshold"
  detection_threshold: "@detection_threshold"
  field_of_view: "@field_of_view"
network_def:
  _target_: polyp_monai.bundle.create_network
  spec: "@spec"
  start: "@start"
  pretrained: "@pretrained"
network:
  _target_: polyp_monai.bundle.prepare_network
  network: "@network_def"
  start: "@start"
  frozen_layers: "@frozen_layers"
  size: "@size"
  scales: "@scales"
  device: "@device"
loss:
  _target_: polyp_monai.bundle.StructureLoss
  overlap_when_empty: $not polyp.has_presence_head(@network)
optimizer:
  _target_: polyp_monai.bundle.create_optimizer
  network: "@network"
  learning_rate: "@learning_rate"
  encoder_rate: "@encoder_rate"
  layer_decay: "@layer_decay"
  weight_decay: "@weight_decay"

cache:  # twice the working size leaves detail to zoom into
  _target_: polyp_monai.bundle.PairCache
  size: $2 * @size
  field_of_view: $@spec.field_of_view
  gigabytes: "@cache_gigabytes"
data:
  _target_: polyp_monai.bundle.TrainingData
  dataset_dir: "@dataset_dir"
  val_dir: "@val_dir"
  val_fraction: "@val_fraction"
  seed: "@seed"
  cache: "@cache"
  fold: "@fold"
  output_dir: "@output_dir"
load: {_target_: polyp_monai.bundle.LoadImageRGBd, keys: [image, label], cache: "@cache"}
shrink:
  _target_: polyp_monai.bundle.ShrinkPaird
  keys: [image, label]
  size: $@cache.size
  field_of_view: $@cache.field_of_view
resize: {_target_: polyp_monai.bundle.ResizePaird, keys: [image, label], size: "@size"}
extra_transforms: []  # your own, after the geometry and before the changes of appearance

train:
  preprocessing:
    _target_: Compose
    transforms:
      - "@load"
      - "@shrink"
      - _target_: polyp_monai.bundle.RandPolypFreed
        keys: [image, label]
        share: "@polyp_free_share"
        transplants: "@transplants"
        close_ups: "@close_ups"
        backgrounds: $@data.polyp_free_pairs()
      - _target_: polyp_monai.bundle.RandGeometryd
        keys: [image, label]
        size: "@size"
        flip: "@flip"
        rotate: "@rotate"
        zoom: "@zoom"
      - {_target_: Compose, transforms: "@extra_transforms"}
      - {_target_: polyp_monai.bundle.RandAppearanced, keys: image, strength: "@appearance"}
      - {_target_: polyp_monai.bundle.RandDegraded, keys: image, strength: "@degradation"}
      - "@resize"
  dataset:
    _target_: Dataset
    data: $@data.train_items()
    transform: "@train#preprocessing"
  dataloader:
    _target_: polyp_monai.bundle.training_loader
    dataset: "@train#dataset"
    batch_size: "@batch_size"
    workers: "@workers"
    device: "@device"
    seed: "@seed"
    frames_per_group: "@frames_per_group"
    polyp_free_repeats: "@polyp_free_repeats"
  inferer:
    _target_: SimpleInferer
  step:
    _target_: polyp_monai.bundle.MultiScaleStep
    network: "@network"
    device: "@device"
    scales: "@scales"
    scale_mode: "@scale_mode"
    clip: "@clip"
    amp: "@amp"
    seed: "@seed"
  postprocessing: null
  key_metric: null
  handlers:
    - _target_: ValidationHandler
      _disabled_: $not len(@validate#dataset)
      validator: "@validate#evaluator"
      interval: "@val_interval"
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    non_blocking: true
    network: $polyp.wrap_network(@network, @compile)
    loss_function: "@loss"
    optimizer: "@optimizer"
    inferer: "@train#inferer"
    iteration_update: "@train#step"
    postprocessing: "@train#postprocessing"
    key_train_metric: "@train#key_metric"
    train_handlers: $[*@train#handlers, @run_handler]

validate:
  preprocessing:
    _target_: Compose
    transforms:
      - "@load"
      - "@shrink"
      - {_target_: polyp_monai.bundle.MakePolypFreed, keys: [image, label]}
      - "@resize"
  dataset:
    _target_: Dataset
    data: $@data.validation_items(with_polyp_free=@polyp_free_share > 0)
    transform: "@validate#preprocessing"
  dataloader:
    _target_: polyp_monai.bundle.validation_loader
    dataset: "@validate#dataset"
    batch_size: "@batch_size"
  inferer:
    _target_: polyp_monai.bundle.FrameInferer
    size: "@size"
    amp: "@amp"
  postprocessing:
    _target_: Compose
    transforms:
      - _target_: polyp_monai.bundle.RestoreFramed
        keys: pred
        threshold: $@spec.threshold
        detection_threshold: $@spec.detection_threshold
  key_metric:
    val_score: {_target_: polyp_monai.bundle.ValidationScore}
  handlers: []
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    inferer: "@validate#inferer"
    postprocessing: "@validate#postprocessing"
    key_val_metric: "@validate#key_metric"
    val_handlers: "@validate#handlers"

run_folder:
  _target_: polyp_monai.bundle.RunFolder
  output_dir: "@output_dir"
  description: $polyp.describe_run(@running, @spec, @start, @data, @train#dataset, @validate#dataset)
run_handler:
  _target_: polyp_monai.bundle.Run
  folder: "@run_folder"
  network: "@network"
  step: "@train#step"
  evaluator: "@validate#evaluator"
  handlers: "@train#handlers"
  schedule: "@schedule"
  average_decay: "@average_decay"
  seed: "@seed"
  log:
    _target_: polyp_monai.bundle.MlflowLog
    _disabled_: $not @tracking_enabled
    experiment: "@experiment"
    log_samples: "@log_samples"

initialize:
  - $polyp.check_config(@running)
  - $polyp.start_processes(@device)
  - $torch.manual_seed(@seed)
training:
  - $polyp.require(dataset_dir=len(@train#dataset), output_dir=@output_dir)
  - $@run_handler.train(@train#trainer)
run: "%training"
finalize:
  - $polyp.stop_processes()
