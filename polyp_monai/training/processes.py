"""Training in several processes under `torchrun`. In one process, each of these does the obvious."""

import os
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from monai.data import DataLoader
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import Dataset, DistributedSampler

from polyp_monai.data.sampling import GroupSampler
from polyp_monai.parallel import THREADS

Value = TypeVar("Value")


def start_processes(device: torch.device | str) -> None:
    device = torch.device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")


def stop_processes() -> None:
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def gather(value: Value) -> list[Value]:
    """Every process's value, in every process."""
    values = [value] * world_size()
    if dist.is_initialized():
        dist.all_gather_object(values, value)
    return values


def share_buffers(network: torch.nn.Module) -> None:
    """Give every process the first one's normalisation statistics, which each has gathered from its own batches."""
    if dist.is_initialized():
        for buffer in network.buffers():
            dist.broadcast(buffer, 0)


def wrap_network(network: torch.nn.Module, compiled: bool) -> Any:
    """The network as the trainer calls it."""
    wrapped: Any = DistributedDataParallel(network) if world_size() > 1 else network
    return torch.compile(wrapped, dynamic=False) if compiled else wrapped


def training_loader(
    dataset: Dataset[Any], batch_size: int, workers: int | None, device: torch.device, **sampling: Any
) -> DataLoader:
    """This process's share of each epoch, without a last short batch unless it is the only one.

    Args:
        sampling: `GroupSampler`'s `seed`, `frames_per_group` and `polyp_free_repeats`.
    """
    sampler = GroupSampler(dataset, world_size(), rank(), **sampling)
    on_gpu = torch.device(device).type == "cuda"
    if workers is None:
        workers = THREADS if on_gpu else 0
    drop_last = len(sampler) > batch_size
    return DataLoader(dataset, workers, batch_size=batch_size, sampler=sampler, drop_last=drop_last, pin_memory=on_gpu)


def validation_loader(dataset: Dataset[Any], batch_size: int) -> DataLoader:
    """This process's share of `dataset`, in order."""
    sampler: DistributedSampler[Any] = DistributedSampler(dataset, world_size(), rank(), shuffle=False)
    return DataLoader(dataset, batch_size=batch_size, sampler=sampler)
