"""NIfTI frames and stacks. Voxel (i, j) is the pixel in column i and row j, as MONAI and 3D Slicer have it."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from polyp_monai.errors import MediaError, NotEndoscopyError
from polyp_monai.media.files import atomic
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.pixels import check_size, to_rgb

MAX_VALUES = 4_000_000_000


def _spatial_shape(image: Any) -> tuple[int, ...]:
    """The shape without the colour axis: (W, H) or (W, H, frames)."""
    shape = image.shape
    if image.get_data_dtype().names or math.prod(shape[2:]) == 1:
        spatial = shape
    elif shape[-1] == 3 or (shape[-1] == 4 and len(shape) > 3):
        spatial = shape[:-1]
    else:
        raise NotEndoscopyError(f"is a grey volume of shape {shape}, not colour frames")
    if len(spatial) < 2 or sum(length > 1 for length in spatial[2:]) > 1:
        raise MediaError(f"has the shape {shape}, not (width, height, frames) with colour")
    return spatial


def open_nifti(path: Path) -> Source:
    image: Any = nibabel.load(path)
    width, height, *rest = _spatial_shape(image)
    count = math.prod(rest)
    check_size(width, height, count)
    if math.prod(image.shape) > MAX_VALUES:
        raise MediaError(f"has the shape {image.shape}, over the limit of {MAX_VALUES:,} values")
    voxels = np.asanyarray(image.dataobj).reshape(width, height, count, -1)

    def pixels(number: int) -> np.ndarray:
        plane = voxels[:, :, number]
        return to_rgb((structured_to_unstructured(plane[..., 0]) if plane.dtype.names else plane).transpose(1, 0, 2))

    frames = (Frame(pixels(number), number) for number in range(count))
    return Source("stack" if count > 1 else "still", frames, nifti=image)


def write_nifti_mask(path: Path, masks: list[np.ndarray], source: Any) -> None:
    """Write (H, W) masks as 0 and 1 on the voxel grid of `source`, with its affine and orientation codes."""
    voxels = np.stack([mask.T for mask in masks], axis=-1).view(np.uint8).reshape(_spatial_shape(source))
    image = type(source)(voxels, source.affine)
    image.set_qform(*source.get_qform(coded=True))
    image.set_sform(*source.get_sform(coded=True))
    image.header.set_xyzt_units(*source.header.get_xyzt_units())
    with atomic(path) as partial:
        nibabel.save(image, partial)
