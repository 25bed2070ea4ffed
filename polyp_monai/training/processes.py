"""Training in several processes under `torchrun`. In one process, each of these does the obvious."""

import os
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from monai.data import DataLoader
from torch.utils.data import Dataset, DistributedSampler

from polyp_monai.parallel import THREADS

Value = TypeVar("Value")


def start_processes(device: torch.device) -> None:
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


def create_loader(
    dataset: Dataset[Any], batch_size: int, workers: int | None, device: torch.device, training: bool, seed: int = 0
) -> DataLoader:
    """This process's share of `dataset`. Training shuffles, and drops a last short batch unless it is the only one."""
    sampler: DistributedSampler[Any] = DistributedSampler(dataset, world_size(), rank(), shuffle=training, seed=seed)
    on_gpu = device.type == "cuda"
    return DataLoader(
        dataset,
        num_workers=workers if workers is not None else THREADS * on_gpu,
        batch_size=batch_size,
        sampler=sampler,
        drop_last=training and len(sampler) > batch_size,
        pin_memory=on_gpu,
    )
