"""Making sense of what any segmentation network returns."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from polyp_monai.errors import UsageError


def named_outputs(output: Any) -> dict[str, Any]:
    """A network's output as a dictionary that has its logits as `pred`, and as `maps` each head to supervise.

    A network may return logits; a list of them, the final one first; a stack of them along the second axis, as
    DynUNet does; or a dictionary with `pred` and any further outputs.
    """
    if isinstance(output, Mapping):
        if "pred" not in output:
            raise UsageError(f"A network that returns a dictionary must name its logits 'pred', not {list(output)}")
        return {"maps": [output["pred"]], **output}
    if isinstance(output, Tensor):
        output = output.unbind(1) if output.ndim == 5 else [output]
    return {"pred": output[0], "maps": list(output)}


def polyp_logits(output: Any) -> Tensor:
    """(B, 1, H, W) logits for polyp, from one channel or from two that are background and polyp."""
    logits = named_outputs(output)["pred"]
    if logits.ndim != 4 or logits.shape[1] > 2:
        raise UsageError(f"A network must give one or two channels of 2D logits, not the shape {tuple(logits.shape)}")
    return logits if logits.shape[1] == 1 else logits[:, 1:] - logits[:, :1]
