# Training. Each plain value is a setting: override it with --NAME VALUE, or with a recipe as a second config file.

# Data
dataset_dir: null  # a folder or a CSV manifest
output_dir: null  # empty, or an unfinished run to resume
val_dir: null  # separate validation data; without it, val_fraction of the groups is held out
val_fraction: 0.1  # 0 trains on everything and keeps the last epoch
val_interval: 1
seed: 0

# Model
init_from: null  # a shipped model's name or a bundle; it decides the network
architecture: null  # MSIRANet (the default) or CFAPVT
encoder: null  # a timm name; pvt_v2_b2 by default
pretrained: true  # true, false or a weights file
network_args: {}  # the network's other arguments, such as {sara: false}
presence: true  # a head that judges whether the frame holds a polyp
image_size: null  # 256 by default, or that of init_from
field_of_view: true  # cut away the screen around the endoscope's picture
threshold: 0.5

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
cache_images: 8000  # decoded once and kept in memory

# Tracking
tracking_enabled: true
experiment: polyp-monai
log_samples: false  # send file names and a few images to MLflow

imports:
  - $import polyp_monai.bundle as polyp
bundle_root: $polyp.root()
device: $polyp.pick_device(@accelerator)

data:
  _target_: polyp_monai.bundle.TrainingData
  dataset_dir: "@dataset_dir"
  val_dir: "@val_dir"
  val_fraction: "@val_fraction"
  seed: "@seed"
start: $polyp.starting_model(@init_from, @output_dir)
spec:
  _target_: polyp_monai.bundle.describe_model
  init_from: "@start"
  architecture: "@architecture"
  encoder: "@encoder"
  network_args: "@network_args"
  presence: "@presence"
  image_size: "@image_size"
  threshold: "@threshold"
  field_of_view: "@field_of_view"
size: $@spec.image_size
network_def:
  _target_: polyp_monai.bundle.create_network
  spec: "@spec"
  init_from: "@start"
  pretrained: "@pretrained"
  frozen_layers: "@frozen_layers"
  seed: "@seed"
network: $@network_def.to(@device)
average:
  _target_: polyp_monai.bundle.WeightAverage
  network: "@network"
  decay: "@average_decay"
loss:
  _target_: polyp_monai.bundle.StructureLoss
optimizer:
  _target_: polyp_monai.bundle.create_optimizer
  network: "@network"
  learning_rate: "@learning_rate"
  encoder_rate: "@encoder_rate"
  layer_decay: "@layer_decay"
  weight_decay: "@weight_decay"

load:
  _target_: polyp_monai.bundle.LoadImageRGBd
shrink:  # twice the working size leaves detail to zoom into
  _target_: polyp_monai.bundle.ShrinkPaird
  size: $2 * @size
  field_of_view: "@field_of_view"
to_tensor:
  _target_: polyp_monai.bundle.PairToTensord
  size: "@size"

train:
  preprocessing:
    _target_: Compose
    transforms:
      - "@load"
      - "@shrink"
      - _target_: polyp_monai.bundle.RandPolypFreed
        share: "@polyp_free_share"
        transplants: "@transplants"
        close_ups: "@close_ups"
      - {_target_: polyp_monai.bundle.RandGeometryd, size: "@size", flip: "@flip", rotate: "@rotate", zoom: "@zoom"}
      - {_target_: polyp_monai.bundle.RandAppearanced, strength: "@appearance"}
      - {_target_: polyp_monai.bundle.RandDegraded, strength: "@degradation"}
      - "@to_tensor"
  dataset:
    _target_: CacheDataset
    data: $@data.train_items()
    transform: "@train#preprocessing"
    cache_num: "@cache_images"
    num_workers: null
    copy_cache: false
    progress: false
  dataloader:
    _target_: polyp_monai.bundle.create_loader
    dataset: "@train#dataset"
    batch_size: "@batch_size"
    workers: "@workers"
    device: "@device"
    training: true
    seed: "@seed"
  inferer:
    _target_: SimpleInferer
  handlers:
    - {_target_: polyp_monai.bundle.Validate, evaluator: "@validate#evaluator", interval: "@val_interval"}
    - _target_: polyp_monai.bundle.Run
      output_dir: "@output_dir"
      settings: $polyp.settings()
      spec: "@spec"
      data: "@data"
    - _target_: polyp_monai.bundle.Tracking
      _disabled_: $not @tracking_enabled
      run: "@train#handlers#1"
      experiment: "@experiment"
      log_samples: "@log_samples"
    - {_target_: polyp_monai.bundle.Progress}
  trainer:
    _target_: polyp_monai.bundle.MultiScaleTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    network: "@network"
    average: "@average"
    loss_function: "@loss"
    optimizer: "@optimizer"
    inferer: "@train#inferer"
    schedule: "@schedule"
    scales: "@scales"
    scale_mode: "@scale_mode"
    clip: "@clip"
    amp: "@amp"
    compile: "@compile"
    seed: "@seed"
    train_handlers: "@train#handlers"

validate:
  preprocessing:
    _target_: Compose
    transforms:
      - "@load"
      - "@shrink"
      - {_target_: polyp_monai.bundle.MakePolypFreed}
      - "@to_tensor"
  dataset:
    _target_: CacheDataset
    data: $@data.validation_items(with_polyp_free=@polyp_free_share > 0)
    transform: "@validate#preprocessing"
    cache_num: $@cache_images // 4
    num_workers: null
    copy_cache: false
    progress: false
  dataloader:
    _target_: polyp_monai.bundle.create_loader
    dataset: "@validate#dataset"
    batch_size: "@batch_size"
    workers: 0
    device: "@device"
    training: false
  inferer:
    _target_: polyp_monai.bundle.FrameInferer
    size: "@size"
    amp: "@amp"
  key_metric:
    val_score: {_target_: polyp_monai.bundle.ValidationScore, threshold: "@threshold"}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    network: $@average.network
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    decollate: false

initialize:
  - $polyp.check_settings('train')
  - $polyp.start_processes(@device)
training:
  - $polyp.require(dataset_dir=@dataset_dir, output_dir=@output_dir)
  - $@train#trainer.run()
run: "%training"
finalize:
  - $polyp.stop_processes()
