import nibabel
import numpy as np
import pytest

from polyp_monai.errors import NotEndoscopyError
from polyp_monai.media.sources import open_source
from tests.support import cli, drifting_frames

FRAMES = drifting_frames(4)
VOXELS = np.ascontiguousarray(np.stack(FRAMES).transpose(2, 1, 0, 3))
PACKED = VOXELS.view([(channel, "u1") for channel in "RGB"])[..., 0]
AFFINE = np.array([[0, -2, 0, 5], [-1, 0, 0, 7], [0, 0, 3, 9], [0, 0, 0, 1.0]])


@pytest.mark.parametrize(
    ("voxels", "shape"),
    [
        (PACKED, (200, 160, 4)),
        (PACKED[..., 0], (200, 160)),
        (VOXELS, (200, 160, 4)),
        (VOXELS[:, :, 0], (200, 160)),
        (VOXELS[:, :, :1, None].astype(np.float32), (200, 160, 1, 1)),
    ],
)
def test_a_mask_keeps_the_grid_of_its_source(tmp_path, bundle, segmenter, voxels, shape):
    source = nibabel.Nifti1Image(voxels, AFFINE)
    source.set_qform(AFFINE, "scanner")
    nibabel.save(source, tmp_path / "scan.nii.gz")
    assert cli("predict", tmp_path / "scan.nii.gz", "-o", tmp_path / "out", "--model", bundle) == 0
    written = nibabel.load(tmp_path / "out/masks/scan.nii.gz")
    assert written.shape == shape
    assert np.array_equal(written.affine, AFFINE)
    assert written.header["qform_code"] == 1
    for frame, mask in zip(FRAMES, np.asarray(written.dataobj).reshape(200, 160, -1).T, strict=False):
        assert mask.any()
        assert np.array_equal(mask, segmenter(frame).mask)


def test_a_grey_volume_is_not_endoscopy(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros((32, 32, 20), np.int16), AFFINE), tmp_path / "mr.nii")
    with pytest.raises(NotEndoscopyError, match="grey volume"):
        open_source(tmp_path / "mr.nii")
