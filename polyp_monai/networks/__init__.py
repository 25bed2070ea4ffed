"""The two papers' networks. RGB in [0, 1] goes in, logits come out."""

from polyp_monai.networks.base import Heads, PolypNetwork
from polyp_monai.networks.cfapvt.model import CFAPVT
from polyp_monai.networks.msiranet.model import MSIRANet

NETWORKS: dict[str, type[MSIRANet] | type[CFAPVT]] = {"MSIRANet": MSIRANet, "CFAPVT": CFAPVT}

__all__ = ["CFAPVT", "NETWORKS", "Heads", "MSIRANet", "PolypNetwork"]
