"""Train the small network that tells endoscopy from other pictures, and write it into the package.

Both kinds get the same changes of light, colour, border and quality, so that only what they show tells them apart.
The bias is then moved until at most one in a thousand frames of the held-out centre is called strange.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media import usability
from polyp_monai.media.files import STILL_SUFFIXES, suffix, walk
from polyp_monai.media.sources import read_image
from polyp_monai.media.usability import NETWORK_SIDE as SIDE
from polyp_monai.media.usability import network_input
from polyp_monai.media.view import find_view, resize

WIDTHS = (3, 16, 32, 48, 64, 48)
BATCH = 64
LEAST_MARGIN = 1.0
"""A lost polyp costs more than a stray picture, so the logit must exceed at least this."""
random = np.random.default_rng(0)


class Others(NamedTuple):
    """Pictures of other things: whole ones, RGBA objects that are cut out, and whole ones to be shown often."""

    whole: list[np.ndarray]
    cut_out: list[np.ndarray]
    missed: list[np.ndarray]


def endoscopy(folders: list[Path]) -> dict[Path, np.ndarray]:
    paths = [path for folder in folders for path in walk(folder) if suffix(path) in STILL_SUFFIXES]
    frames = ((path, read_image(path)) for path in paths if "masks" not in path.parts)
    return {path: resize(find_view(frame).crop(frame), 2 * SIDE, 2 * SIDE) for path, frame in frames}


def photographs(folder: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Whole RGB pictures, and RGBA objects that are cut out. Icons and drawn graphs are left out."""
    whole, cut_out = [], []
    for path in walk(folder):
        if suffix(path) not in (".jpg", ".png") or not path.is_file() or "graph" in path.name:
            continue
        size = path.stat().st_size
        if size < 12_000:
            continue
        image = Image.open(path)
        image.thumbnail((384, 384))
        if image.mode == "RGBA" and 60 < np.array(image.getchannel("A")).mean() < 230:
            cut_out.append(resize(np.array(image), 2 * SIDE, 2 * SIDE))
        elif min(image.size) >= 120 and (suffix(path) == ".jpg" or size > 60_000):
            whole.append(np.array(image.convert("RGB")))
    return whole, cut_out


def still_life(whole: list[np.ndarray], cut_out: list[np.ndarray]) -> np.ndarray:
    """Objects before a soft, warm background. Seen from close by, these are the most like endoscopy."""
    scene = cv2.GaussianBlur(crop(whole[random.integers(len(whole))], 0.2), (0, 0), random.uniform(0.3, 4))
    scene = scene * (random.uniform((90, 40, 15), (220, 130, 90)) / (scene.mean(axis=(0, 1)) + 1))
    for _ in range(random.integers(1, 4)):
        width, height = random.integers(SIDE // 2, SIDE + 1, 2)
        left, top = random.integers(SIDE - width + 1), random.integers(SIDE - height + 1)
        thing = resize(cut_out[random.integers(len(cut_out))], width, height)
        colours, cover = thing[..., :3] * random.uniform((0.9, 0.4, 0.2), (1.2, 1, 1)), thing[..., 3:] / 255
        place = scene[top : top + height, left : left + width]
        place += cover * (colours - place)
    return scene.clip(0, 255).astype(np.uint8)


def crop(picture: np.ndarray, least: float) -> np.ndarray:
    height, width = picture.shape[:2]
    share = random.uniform(least, 1)
    rows, columns = (round(side * min(share * random.uniform(0.85, 1.15), 1)) for side in (height, width))
    top, left = random.integers(height - rows + 1), random.integers(width - columns + 1)
    return resize(picture[top : top + rows, left : left + columns], SIDE, SIDE)


def pattern() -> np.ndarray:
    """Colour bars, a chequerboard, noise, or a flat screen with text."""
    kind = random.integers(4)
    if kind == 0:
        bars = random.integers(0, 2, (random.integers(1, 4), random.integers(4, 10), 3)) * random.uniform(150, 255)
        return cv2.resize(bars.astype(np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    if kind == 1:
        squares = np.indices(random.integers(3, 30, 2).tolist()).sum(axis=0) % 2
        board = random.integers(0, 256, (2, 3), np.uint8)[squares]
        return cv2.resize(board, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    if kind == 2:
        cells = random.integers(16, SIDE + 1)
        noise = random.normal(0, random.uniform(3, 80), (cells, cells, random.choice([1, 3])))
        return cv2.resize((random.uniform(0, 255, 3) + noise).clip(0, 255).astype(np.uint8), (SIDE, SIDE))
    screen = np.full((6 * SIDE, 6 * SIDE, 3), random.integers(0, 256, 3) * random.integers(2), np.uint8)
    for _ in range(random.integers(1, 12)):
        write(screen, random.integers(0, 256, 3).tolist(), random.uniform(0.4, 2))
    return resize(screen, SIDE, SIDE)


def write(picture: np.ndarray, colour: list[int], scale: float, within: float = 0.6) -> None:
    text = "".join(map(chr, random.integers(48, 91, random.integers(3, 14))))
    corner = (int(random.uniform(0, within) * len(picture)), int(random.integers(len(picture))))
    cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1 + int(scale), cv2.LINE_AA)


def changed(picture: np.ndarray, is_endoscopy: bool) -> np.ndarray:
    turned = np.rot90(picture, int(random.integers(4)))
    values: np.ndarray = np.ascontiguousarray(turned[:, :: random.choice([1, -1])], np.float32)
    draw = random.random()
    if draw < 0.12:
        values = cv2.cvtColor(cv2.cvtColor(values, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    elif draw < 0.22:  # narrow-band light, dye, or swapped channels
        values *= random.uniform(0.7, 1.3, 3).astype(np.float32) * values.mean() / (values.mean(axis=(0, 1)) + 1)
    elif draw < 0.27:
        values = np.ascontiguousarray(values[..., ::-1])
    elif draw < 0.55 and not is_endoscopy:  # the colour of mucosa
        tint = random.uniform((150, 60, 25), (220, 130, 110)).astype(np.float32)
        values *= tint / (values.mean(axis=(0, 1)) + 1)
    values *= random.uniform(0.85, 1.15, 3).astype(np.float32)
    values = 255 * cv2.pow(values / 255, random.uniform(0.7, 1.4))
    if random.random() < 0.3:
        values = cv2.GaussianBlur(values, (0, 0), random.uniform(0.3, 1))
    if random.random() < 0.15:
        values += random.standard_normal(values.shape, np.float32) * random.uniform(0.5, 5)
    gain = random.uniform(0.08, 0.4) if random.random() < 0.12 else random.uniform(0.6, 1.4)
    return with_screen((values * gain).clip(0, 255).astype(np.uint8), 0.2 if is_endoscopy else 0.45)


def with_screen(picture: np.ndarray, cut_corners: float) -> np.ndarray:
    """Sometimes with the corners, bars, panels and text that an endoscopy screen adds."""
    y, x = np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]  # type: ignore[misc]
    if random.random() < cut_corners:
        inside = abs(x) + abs(y) < random.uniform(1.45, 1.8) if random.random() < 0.6 else x * x + y * y < 1.15
        picture[~inside] = 0
    if random.random() < 0.1:
        left, top = random.integers(0, 50, 2)
        picture[top : top + random.integers(4, 25), left : left + random.integers(4, 25)] = random.integers(0, 256, 3)
    if random.random() < 0.1:
        picture[:, : random.integers(1, 20)] = random.integers(30)
    for _ in range(random.integers(4) if random.random() < 0.2 else 0):
        write(picture, [255] * 3, random.uniform(0.08, 0.15), 0.1)
    return picture


def example(real: list[np.ndarray], phantoms: list[np.ndarray], others: Others) -> tuple[np.ndarray, bool]:
    draw = random.random()
    if draw < 0.44:
        picture = crop(real[random.integers(len(real))], 0.6)
    elif draw < 0.5:
        picture = np.roll(crop(phantoms[random.integers(len(phantoms))], 0.7), int(max(random.normal(0, 25), 0)), 1)
    elif draw < 0.8:
        pool = others.missed if others.missed and draw < 0.515 else others.whole
        picture = crop(pool[random.integers(len(pool))], 0.25)
    else:
        picture = still_life(others.whole, others.cut_out) if draw < 0.96 else pattern()
    return network_input(changed(picture, draw < 0.5)), draw >= 0.5


def train(real: list[np.ndarray], others: Others, steps: int) -> nn.Sequential:
    phantoms = [make_phantom(10_000 + seed, 2 * SIDE, 2 * SIDE, seed % 3)[0] for seed in range(300)]
    torch.manual_seed(0)
    blocks = [
        nn.Sequential(nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())
        for before, after in itertools.pairwise(WIDTHS)
    ]
    network = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTHS[-1], 1))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        images, strange = zip(*(example(real, phantoms, others) for _ in range(BATCH)), strict=True)
        logits = network(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(strange).float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return network.eval()


def save(network: Any, margin: float, path: Path) -> None:
    arrays = []
    for block in network[: len(WIDTHS) - 1]:
        fused = fuse_conv_bn_eval(block[0], block[1])
        arrays += [fused.weight.permute(2, 3, 1, 0).flatten(0, 2), fused.bias]
    arrays += [network[-1].weight[0], network[-1].bias[0] - margin]
    np.savez(path, *(array.detach().half().numpy() for array in arrays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endoscopy", nargs="+", type=Path, help="folders of training frames")
    parser.add_argument("--others", required=True, type=Path, help="a folder of pictures of other things")
    parser.add_argument("--missed", nargs="*", default=[], type=Path, help="pictures that passed for endoscopy")
    parser.add_argument("--held-out", default="C5", help="the name of the folder that sets the margin")
    parser.add_argument("--output", type=Path, default=usability.WEIGHTS)
    parser.add_argument("--steps", type=int, default=7000)
    arguments = parser.parse_args()
    frames = endoscopy(arguments.endoscopy)
    real = [picture for path, picture in frames.items() if arguments.held_out not in path.parts]
    held_out = [network_input(picture) for path, picture in frames.items() if arguments.held_out in path.parts]
    others = Others(*photographs(arguments.others), [read_image(path) for path in arguments.missed])
    network = train(real, others, arguments.steps)
    with torch.no_grad():
        logits = network(torch.from_numpy(np.stack(held_out)).permute(0, 3, 1, 2))
    highest = float(logits.quantile(0.999))
    print(f"99.9% of the held-out frames lie below {highest:.2f}")
    save(network, max(highest, LEAST_MARGIN), arguments.output)


if __name__ == "__main__":
    main()
