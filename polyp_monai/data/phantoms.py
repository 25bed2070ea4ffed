"""Synthetic frames that look a little like a colonoscopy, for the demo and the tests. They teach nothing real."""

from pathlib import Path

import cv2
import numpy as np

from polyp_monai.media.stills import write_still
from polyp_monai.media.view import View, resize


def make_phantom(seed: int, width: int = 200, height: int = 160, polyps: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """An RGB frame of folded mucosa around a dark lumen, and the mask of the domes on it."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]

    def noise(cells: int) -> np.ndarray:
        return cv2.resize(random.normal(size=(cells, cells)), (width, height), interpolation=cv2.INTER_CUBIC)

    depth = np.hypot(x - random.uniform(-0.5, 0.5), y - random.uniform(-0.5, 0.5)) + 0.05 * noise(5)
    light = (0.3 + 0.6 * np.tanh(2 * depth)) * (1 + 0.08 * np.sin(random.uniform(12, 20) * depth) + 0.02 * noise(40))
    frame = light[..., None] * (np.array([215, 125, 100]) + random.normal(0, 8, 3))
    mask = np.zeros((height, width), bool)
    for _ in range(polyps):
        centre, radii = random.uniform(-0.5, 0.5, 2), random.uniform(0.16, 0.3) * random.uniform(0.8, 1.2, 2)
        distance = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) + 0.05 * noise(8)
        inside = distance < 1
        dome = 0.55 + 0.5 * np.sqrt(np.clip(1 - distance**2, 0, 1)) + 0.06 * noise(50)
        frame[inside] = dome[inside, None] * np.array([235, 105, 115])
        mask |= inside
    picture = np.abs(x) + np.abs(y) < 1.7
    return (frame * picture[..., None]).clip(0, 255).astype(np.uint8), mask & picture


def write_phantoms(folder: Path, count: int, first_seed: int = 0) -> None:
    """`images/` and `masks/`. Every eighth frame is polyp-free, and every eighth has two polyps."""
    for number in range(count):
        frame, mask = make_phantom(first_seed + number, polyps={3: 2, 7: 0}.get(number % 8, 1))
        write_still(folder / "images" / f"phantom-{number:03d}.png", frame)
        write_still(folder / "masks" / f"phantom-{number:03d}.png", mask)


def on_screen(frame: np.ndarray, seed: int) -> tuple[np.ndarray, View]:
    """`frame` on a 1920x1080 screen beside a panel of text, as a tower records it, and where it lies."""
    random = np.random.default_rng(seed)
    screen = np.full((1080, 1920, 3), (0, 16)[seed % 2], np.uint8)
    scale = min(1300 / frame.shape[1], random.uniform(880, 1080) / frame.shape[0])
    width, height = round(frame.shape[1] * scale), round(frame.shape[0] * scale)
    left, top = int(random.integers(560, 1921 - width)), (1080 - height) // 2
    if seed % 4 > 1:
        screen[:, :560] = ((45, 45, 48), (20, 40, 110))[seed % 2]
    for row, text in enumerate(
        ("ID: 000000", "Name: PHANTOM", "Sex: -  Age: --", "01/01/2000 09:41:07", "Eh: A3 Ce: 0")
    ):
        cv2.putText(screen, text, (30, 120 + 70 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.3, (240, 240, 240), 3, cv2.LINE_AA)
    view = View(left, top, left + width, top + height, 1080, 1920)
    view.crop(screen)[:] = resize(frame, width, height)
    return screen, view
