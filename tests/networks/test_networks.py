import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from polyp_monai.errors import UsageError
from polyp_monai.networks import CFAPVT, MSIRANet
from polyp_monai.training.loss import StructureLoss, supervise

VARIANTS = [
    (MSIRANet, "pvt_v2_b0", {}, 4),
    (MSIRANet, "pvt_v2_b0", {"attention": "global"}, 4),
    (MSIRANet, "pvt_v2_b0", {"attention": "none"}, 4),
    (MSIRANet, "pvt_v2_b0", {"pma": False}, 4),
    (MSIRANet, "pvt_v2_b0", {"sara": False}, 1),
    (MSIRANet, "resnet10t", {"widths": [16, 24, 32, 48], "presence": True}, 4),
    (MSIRANet, "vit_small_patch14_dinov2", {"widths": [16, 16, 32, 32], "attention": "global"}, 4),
    (CFAPVT, "pvt_v2_b0", {}, 2),
    (CFAPVT, "pvt_v2_b0", {"bridging": False}, 2),
    (CFAPVT, "pvt_v2_b0", {"enhancement": False}, 2),
    (CFAPVT, "pvt_v2_b0", {"adaptive": False}, 2),
    (CFAPVT, "mobilenetv3_large_100", {"presence": True}, 2),
    (CFAPVT, "edgenext_xx_small", {"presence": True, "half_turn": True}, 2),
    (CFAPVT, "convnext_atto", {"second_look": True}, 2),
    (CFAPVT, "swin_tiny_patch4_window7_224", {}, 2),
]


@pytest.mark.parametrize(("kind", "encoder", "switches", "heads"), VARIANTS)
def test_every_parameter_learns_and_any_size_works(kind, encoder, switches, heads):
    torch.manual_seed(0)
    network = kind(encoder, pretrained=False, **switches)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    image, mask = torch.rand(2, 3, 64, 96), (torch.rand(2, 1, 64, 96) > 0.5).float()
    for _ in range(2):  # the axial attention's gain starts at zero, which holds back its weights for one step
        optimizer.zero_grad()
        output = network(image, all_heads=True)
        supervise(StructureLoss(), output, mask).backward()
        optimizer.step()
    assert [one.shape for one in (network(image), *output["maps"])] == [(2, 1, 64, 96)] * (1 + heads)
    assert [name for name, one in network.named_parameters() if one.grad is None or not one.grad.any()] == []

    twin = kind(encoder, pretrained=False, **switches).eval()
    twin.load_state_dict(network.state_dict())
    for size in ((37, 101), (9, 5)):
        image = torch.rand(1, 3, *size)
        with torch.no_grad():
            logits = network.eval()(image)
            assert logits.shape == (1, 1, *size)
            assert torch.equal(logits, twin(image))


def test_msiranet_has_the_papers_size():
    network = MSIRANet(pretrained=False).eval()
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        network(torch.rand(1, 3, 256, 256))
    assert sum(one.numel() for one in network.parameters()) == pytest.approx(45.2e6, rel=0.05)
    assert counter.get_total_flops() / 2 == pytest.approx(9.8e9, rel=0.10)


def test_with_a_half_turn_an_upside_down_frame_gives_the_same_mask_upside_down():
    torch.manual_seed(0)
    image = torch.rand(2, 3, 64, 96)
    for half_turn in (True, False):
        network = CFAPVT("resnet10t", pretrained=False, presence=True, half_turn=half_turn).eval()
        network.presence.judge[-1].bias.data.fill_(20)
        assert torch.allclose(network(image.flip(2, 3)).flip(2, 3), network(image), atol=1e-6) == half_turn


def test_the_presence_head_can_silence_a_frame():
    network = CFAPVT("resnet10t", pretrained=False, presence=True).eval()
    network.decoder.final_head[1].bias.data.fill_(20)
    for bias, marked in ((20, True), (-20, False)):
        network.presence.judge[-1].bias.data.fill_(bias)
        assert (network(torch.rand(1, 3, 64, 64)) > 0).any() == marked


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"encoder": "resnet_18"}, "Unknown encoder 'resnet_18'"),
        ({"encoder": "vit_tiny_patch16_224"}, "not a pyramid"),
        ({"attention": "dilated"}, "'dilated'"),
        ({"widths": [8, 8]}, "four levels"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        MSIRANet(pretrained=False, **arguments)
