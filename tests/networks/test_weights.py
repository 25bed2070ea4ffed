import re

import huggingface_hub
import pytest
import timm
import torch

from polyp_monai.errors import PolypError
from polyp_monai.networks import CFAPVT, MSIRANet


def authors_name(key):
    key = re.sub(r"^patch_embed", "patch_embed1", key)
    for pattern, name in ((r"downsample", "patch_embed"), (r"blocks", "block"), (r"norm", "norm")):
        key = re.sub(rf"^stages\.(\d)\.{pattern}", lambda match, name=name: f"{name}{int(match[1]) + 1}", key)
    return key.replace("dwconv", "dwconv.dwconv")


@pytest.mark.parametrize("rename", [str, authors_name])
def test_pvt_weights_load_and_ma_keeps_them(tmp_path, rename):
    source = timm.create_model("pvt_v2_b0")
    torch.save({rename(key): value for key, value in source.state_dict().items()}, tmp_path / "pvt.pth")
    image = torch.rand(1, 3, 64, 64)
    encoder = CFAPVT("pvt_v2_b0", tmp_path / "pvt.pth").encoder.eval()
    assert torch.equal(encoder(image)[-1], source.eval().forward_features(encoder.conform(image)))
    attention = MSIRANet("pvt_v2_b0", str(tmp_path / "pvt.pth")).encoder.backbone.stages_1.blocks[1].attn
    for name in ("q", "kv", "proj"):
        assert torch.equal(getattr(attention, name).weight, getattr(source.stages[1].blocks[1].attn, name).weight)


@pytest.mark.parametrize("damage", ["missing", "unknown", "reshaped"])
def test_weights_load_strictly(tmp_path, damage):
    state = timm.create_model("resnet10t").state_dict()
    if damage == "missing":
        del state["layer2.0.conv1.weight"]
    else:
        state["layer2.0.conv1.weight" if damage == "reshaped" else "layer2.9.conv1.weight"] = torch.zeros(1)
    torch.save(state, tmp_path / "weights.pt")
    with pytest.raises(PolypError, match=r"layer2\.\d\.conv1"):
        CFAPVT("resnet10t", tmp_path / "weights.pt")


def test_a_failed_download_names_the_ways_out(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(PolypError, match=r"timm/pvt_v2_b2\.in1k.*--pretrained FILE.*--pretrained false"):
        CFAPVT()


def test_dinov2_from_the_hub_matches_timms_own_forward():
    try:
        encoder = CFAPVT("vit_small_patch14_dinov2").encoder.eval()
    except PolypError as error:
        if "Could not download" not in str(error):
            raise
        pytest.skip("the hub cannot be reached")
    image = torch.rand(1, 3, 518, 518)
    with torch.no_grad():
        expected = encoder.backbone.forward_features(encoder.conform(image))[:, 1:]
        torch.testing.assert_close(encoder(image)[-1].flatten(2).transpose(1, 2), expected, atol=1e-3, rtol=1e-3)
