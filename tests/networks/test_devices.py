"""What would break a CUDA graph or tie an export to the CPU, found without a GPU on the `meta` device."""

import pytest
import timm
import torch
from monai.engines import SupervisedTrainer
from monai.networks.nets import SegResNet
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from polyp_monai.inference.export import export
from polyp_monai.inference.models import StoredModel
from polyp_monai.networks import CFAPVT, MSIRANet
from polyp_monai.networks.positions import keep_positions_on_device
from polyp_monai.training.loss import StructureLoss
from polyp_monai.training.step import MultiScaleStep

META = torch.device("meta")
NETWORKS = {
    "accurate": lambda: StoredModel.find("accurate").spec.build(),
    "realtime": lambda: StoredModel.find("realtime").spec.build(),
    "MSIRANet": lambda: MSIRANet("pvt_v2_b0", pretrained=False, presence=True),
    "MSIRANet, global": lambda: MSIRANet("resnet10t", pretrained=False, attention="global"),
    "CFAPVT": lambda: CFAPVT("pvt_v2_b0", pretrained=False),
    "SegResNet": lambda: SegResNet(spatial_dims=2, in_channels=3, out_channels=1),
}


class Strays(TorchDispatchMode):
    """Lists the operations that touch a CPU tensor. Reading a scalar from the meta device raises by itself."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = [one for one in tree_leaves((args, kwargs, result)) if isinstance(one, torch.Tensor)]
        if any(tensor.device != META and tensor.ndim and tensor.numel() for tensor in tensors):
            self.found.append(str(function))
        return result


@pytest.mark.parametrize("name", NETWORKS)
def test_inference_and_the_training_step_stay_on_their_device(name):
    network = NETWORKS[name]().to(META)
    batch = {key: torch.empty(2, channels, 64, 64, device=META) for key, channels in (("image", 3), ("label", 1))}
    step = MultiScaleStep(network, META, [1, 1.5], "each", clip=0.5, amp=False, seed=0)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    batches = [batch | {"kind": ["mask", "boxes"]}]
    trainer = SupervisedTrainer(
        META, 1, batches, network, optimizer, StructureLoss(), iteration_update=step, decollate=False
    )
    with Strays() as strays:
        network.eval()(batch["image"])
        trainer.run()
    assert trainer.state.output["loss"].device == META
    assert strays.found == []


def test_timms_own_edgenext_strays_and_ours_gives_its_features():
    backbone = timm.create_model("edgenext_xx_small", features_only=True).eval()
    for module in backbone.modules():
        if getattr(module, "gamma_xca", None) is not None:
            module.gamma_xca.data.fill_(1)
    image = torch.rand(2, 3, 64, 96)
    expected = backbone(image)[-1]
    with Strays() as strays:
        timm.create_model("edgenext_xx_small").to(META)(image.to(META))
    assert "aten.zeros.default" in strays.found
    keep_positions_on_device(backbone)
    assert torch.allclose(backbone(image)[-1], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["accurate", "realtime"])
def test_torchscript_names_no_device(name, tmp_path):
    path, _ = export(StoredModel.find(name), tmp_path, "torchscript")
    graph = str(torch.jit.load(path).inlined_graph)
    assert "aten::conv" in graph.replace("_conv", "conv")
    assert '"cpu"' not in graph
