"""The two papers' networks. RGB in [0, 1] goes in, logits come out."""

from polyp_monai.networks.base import PolypNetwork
from polyp_monai.networks.cfapvt.model import CFAPVT
from polyp_monai.networks.msiranet.model import MSIRANet

__all__ = ["CFAPVT", "MSIRANet", "PolypNetwork"]
