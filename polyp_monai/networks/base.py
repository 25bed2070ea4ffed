"""What both networks share: encoder, decoder and an optional presence head."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.networks.encoders import Encoder
from polyp_monai.networks.layers import as_rows, resize_like
from polyp_monai.networks.prompts import PromptDecoder
from polyp_monai.second_look import close_up, find_window, look_twice, merge


def _may_branch(image: Tensor) -> bool:
    """Whether to skip work by what an image shows. A recorded graph cannot, and a GPU would have to wait."""
    return image.device.type == "cpu" and not torch.jit.is_tracing() and not torch.compiler.is_compiling()


class PresenceHead(nn.Module):
    """Judges whether the region that the decoder proposes is a polyp at all.

    The two deepest levels are pooled under the proposal, so on a polyp-free frame the head always trains on the
    most polyp-like spot.
    """

    def __init__(self, channels: list[int], width: int = 48) -> None:
        super().__init__()
        self.deep = nn.Conv2d(channels[2], width, 1)
        self.deepest = nn.Conv2d(channels[3], width, 1)
        self.judge = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))

    def forward(self, levels: list[Tensor], proposal: Tensor) -> Tensor:
        features = F.gelu(self.deep(levels[2]) + resize_like(self.deepest(levels[3]), levels[2]))
        logits = proposal.detach().float().clamp(-30.0, 30.0)
        weights = (-F.softplus(-logits)).flatten(2).softmax(dim=-1)
        pooled = weights.to(features.dtype) @ as_rows(resize_like(features, proposal))
        return self.judge(pooled).view(-1, 1, 1, 1)


class PolypNetwork(nn.Module):
    """(B, 3, H, W) RGB in [0, 1] to (B, 1, H, W) logits, for any H and W.

    With a presence head, no pixel's logit exceeds the frame's.

    Args:
        encoder: gives four levels.
        decoder: takes them and returns the prediction and the stacked heads, at the finest level's size.
        presence: whether to add a `PresenceHead`.
        half_turn: outside training, also look at the frame upside down, and average the two answers.
        second_look: outside training, look closer at what the first look leaves in doubt, and average the two answers.
        prompts: whether to add a `PromptDecoder`. It has no part in `forward`.
    """

    def __init__(
        self,
        encoder: Encoder,
        decoder: nn.Module,
        presence: bool,
        half_turn: bool = False,
        second_look: bool = False,
        prompts: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.presence = PresenceHead(encoder.channels) if presence else None
        self.half_turn = half_turn
        self.second_look = second_look
        self.prompter = PromptDecoder(encoder.channels) if prompts else None

    def forward(self, image: Tensor, all_heads: bool = False) -> Tensor:
        """With `all_heads`, a dictionary of `pred`, the `maps` to supervise, and any (B, 1, 1, 1) `presence` logits."""
        if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript skips the block only in this form)
            if all_heads is True:  # a tracer passes the default as a tensor
                return self._heads(image)  # type: ignore[return-value]
        if self.training or not self.second_look:
            return self.look_once(image)
        if not torch.jit.is_scripting():  # noqa: SIM102
            if _may_branch(image):
                return look_twice(self.look_once, image)
        logits = self.look_once(image)
        window = find_window(logits)
        return merge(logits, self.look_once(close_up(image, window)), window)

    def look_once(self, image: Tensor) -> Tensor:
        prediction, judged = self.propose(image)
        logits = resize_like(prediction, image)
        return logits if judged is None else torch.minimum(logits, judged)

    def propose(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits at the decoder's size, before the presence head has its say, and that head's logits."""
        prediction, _, presence = self._look(image)
        if self.training or not self.half_turn:
            return prediction, presence
        turned, _, second_opinion = self._look(image.flip(2, 3))
        if presence is not None and second_opinion is not None:
            presence = (presence + second_opinion) / 2
        return (prediction + turned.flip(2, 3)) / 2, presence

    def prepare_prompts(self, image: Tensor) -> list[Tensor]:
        """What `prompter` needs of an image. No gradient reaches the rest of the network."""
        assert self.prompter is not None
        with torch.no_grad():
            levels = self.encoder(image)
            proposal = self.decoder(levels)[0].float()
        return self.prompter.prepare(levels, proposal)

    def _heads(self, image: Tensor) -> dict[str, Any]:
        prediction, maps, presence = self._look(image)
        logits = resize_like(prediction, image)
        supervised = [resize_like(one, image) for one in maps.float().contiguous().split(1, dim=1)]
        if presence is None:
            return {"pred": logits, "maps": supervised}
        return {"pred": torch.minimum(logits, presence), "maps": supervised, "presence": presence}

    def _look(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        levels = self.encoder(image)
        prediction, maps = self.decoder(levels)
        presence: Tensor | None = None
        if self.presence is not None:
            presence = self.presence(levels, prediction).float()
        return prediction.float(), maps, presence
