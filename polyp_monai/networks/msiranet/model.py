"""MSIRANet and its ablations."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from polyp_monai.errors import UsageError
from polyp_monai.networks.base import PolypNetwork
from polyp_monai.networks.encoders import create_encoder
from polyp_monai.networks.layers import ConvNorm
from polyp_monai.networks.msiranet.attention import READINGS, AttentionBlock
from polyp_monai.networks.msiranet.decoder import MSIRADecoder


class MSIRANet(PolypNetwork):
    """A multi-scale structure with improved reverse attention. See `PolypNetwork` for shapes.

    Args:
        encoder: a timm pyramid model, or `vit_small_patch14_dinov2`.
        pretrained: true (download the encoder's weights), false, or a weights file.
        attention: MA as in Figure 3 (`local`), as in Algorithm 1 (`global`), or `none`.
        pma: false replaces PMA by a 3x3 convolution.
        sara: false removes the three reverse attentions and their heads.
        widths: the decoder's four widths, finest first; by default the encoder's.
        head_width: the width of ASPD and of the heads.
        presence: add a head that judges whether the frame holds a polyp.
        second_look: outside training, look closer at a frame that the first look leaves in doubt.
        prompts: add a decoder for clicks and boxes, which the `prompt` recipe trains.
    """

    def __init__(
        self,
        encoder: str = "pvt_v2_b2",
        pretrained: bool | str | Path = True,
        *,
        attention: str = "local",
        pma: bool = True,
        sara: bool = True,
        widths: Sequence[int] | None = None,
        head_width: int = 32,
        presence: bool = False,
        second_look: bool = False,
        prompts: bool = False,
    ) -> None:
        if attention not in (*READINGS, "none"):
            raise UsageError(f"attention must be 'local', 'global' or 'none', not {attention!r}")
        if widths is not None and len(widths) != 4:
            raise UsageError(f"widths needs one number for each of the four levels, not {widths}")
        pyramid = create_encoder(encoder, pretrained)
        widths = list(widths or pyramid.channels)
        entries: list[nn.Module] = []
        for level, (channels, width) in enumerate(zip(pyramid.channels, widths, strict=True)):
            entry = nn.Sequential(nn.Identity() if channels == width else ConvNorm(channels, width, 1))
            if level < 2 and attention != "none":
                if "pvt_v2" in encoder:
                    for block in getattr(pyramid.backbone, f"stages_{level}").blocks:
                        block.attn = READINGS[attention](channels, replaces=block.attn)
                else:
                    entry.append(AttentionBlock(width, attention))
            entries.append(entry)
        decoder = MSIRADecoder(entries, widths, head_width, pma, sara)
        super().__init__(pyramid, decoder, presence, second_look=second_look, prompts=prompts)
