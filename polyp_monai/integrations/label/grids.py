"""Pictures as ITK reads them, and so as 3D Slicer shows them: spaced by their dpi, and not turned by their EXIF."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import ExifTags, Image

from polyp_monai.errors import MediaError
from polyp_monai.media.files import NIFTI_SUFFIXES, STILL_SUFFIXES, suffix
from polyp_monai.media.pixels import check_size, reading

VOLUME_SUFFIXES = (".nrrd", *NIFTI_SUFFIXES)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What makes a picture with each EXIF orientation upright."""
_LEFT_OF_A_TIFF = {5: 5, 6: 7, 7: 5, 8: 7}
"""ITK flips a TIFF by its orientation but never transposes it. This orientation remains."""

sitk.ProcessObject.SetGlobalWarningDisplay(False)


@dataclass(frozen=True)
class Grid:
    """Where ITK puts a picture's pixels. The default is its own for a picture that states nothing."""

    spacing: tuple[float, ...] = (1, 1)
    origin: tuple[float, ...] = (0, 0)
    direction: tuple[float, ...] = (1, 0, 0, 1)
    orientation: int = 1

    @classmethod
    def of(cls, image: Path) -> "Grid":
        header = _header(image)
        if header is None or header.GetDimension() > 3:  # such as WebP, which Slicer cannot show either
            return cls()
        return cls(header.GetSpacing(), header.GetOrigin(), header.GetDirection(), _orientation(image))

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels on this grid, as the rest of the product has them."""
        return _turned(pixels, self.orientation)

    def upright_point(self, point: Sequence[float], shape: tuple[int, int]) -> tuple[float, float]:
        """A pixel's x and y on this grid, in the upright picture of this height and width."""
        x, y = point[::-1] if self.orientation in (5, 6, 7, 8) else point
        if self.orientation in (2, 3, 6, 7):
            x = shape[1] - 1 - x
        if self.orientation in (3, 4, 7, 8):
            y = shape[0] - 1 - y
        return x, y

    def write_mask(self, path: Path, mask: np.ndarray) -> None:
        """An upright mask as a label map of 0 and 1 on this grid."""
        voxels = _turned(mask, {6: 8, 8: 6}.get(self.orientation, self.orientation)).astype(np.uint8)
        volume = sitk.GetImageFromArray(voxels[None] if len(self.spacing) == 3 else voxels)
        volume.SetSpacing(self.spacing)
        volume.SetOrigin(self.origin)
        volume.SetDirection(self.direction)
        sitk.WriteImage(volume, str(path), useCompression=suffix(path) != ".nii", compressionLevel=1)


def _header(path: Path) -> sitk.ImageFileReader | None:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return None
    return reader


def _orientation(path: Path) -> int:
    if suffix(path) not in STILL_SUFFIXES:
        return 1
    with reading(path), Image.open(path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return _LEFT_OF_A_TIFF.get(orientation, 1) if image.format == "TIFF" else orientation


def _turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation not in _TURNS:
        return pixels
    return np.asarray(Image.fromarray(pixels).transpose(_TURNS[orientation]))


def as_readable(image: Path, scratch: Path) -> Path:
    """Slicer can be set to upload a picture as NRRD. That becomes a NIfTI file in `scratch`, on the same grid."""
    if suffix(image) != ".nrrd":
        return image
    with reading(image):
        if (header := _header(image)) is None:
            raise MediaError("is not NRRD, or is damaged")
        width, height, *rest = header.GetSize()
        check_size(width, height)
        if rest not in ([], [1]):
            raise MediaError(f"is a volume of the shape {header.GetSize()}, not one image")
        sitk.WriteImage(header.Execute(), str(converted := scratch / "image.nii.gz"))
    return converted
