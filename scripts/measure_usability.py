"""How many unusable pictures are called so, and how many real test frames with a polyp.

The photographs come with scikit-image, scikit-learn and matplotlib. The judge was trained on none of these.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from matplotlib import cbook
from skimage import data
from sklearn.datasets import load_sample_images

from polyp_monai.data.phantoms import on_screen
from polyp_monai.media.files import walk
from polyp_monai.media.pixels import to_rgb
from polyp_monai.media.sources import read_image
from polyp_monai.media.usability import why_unusable
from polyp_monai.media.view import View, resize

PHOTOGRAPHS = (
    "astronaut brick camera cell chelsea clock coins colorwheel grass gravel hubble_deep_field "
    "immunohistochemistry moon page retina rocket shepp_logan_phantom text"
)
BARS = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1), (0, 0, 0)]
random = np.random.default_rng(0)


def with_polyps(root: Path) -> Iterator[Path]:
    for folder in (root / "test", root / "polypgen/test"):
        masks = {path.with_suffix(""): path for path in walk(folder) if "masks" in path.parts}
        for path in walk(folder):
            mask = masks.get(Path(*("masks" if part == "images" else part for part in path.parts)).with_suffix(""))
            if "images" in path.parts and mask and read_image(mask).max() > 127:
                yield path


def noisy(values: np.ndarray) -> np.ndarray:
    return (values + random.normal(0, random.uniform(0, 4), values.shape)).clip(0, 255).astype(np.uint8)


def unusable(frames: list[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    y, x = np.mgrid[-1:1:480j, -1:1:560j]  # type: ignore[misc]
    for frame in frames:
        shade = 1 - random.uniform(0, 0.4) * (x * x + y * y)[..., None] / 2
        yield "black", noisy(frame * random.uniform(0, 0.03))
        yield "white", noisy(frame * 0.1 + random.uniform(228, 255))
        yield "red-out", noisy(shade * random.uniform((140, 20, 10), (255, 90, 60)))
        yield "blurred", noisy(cv2.GaussianBlur(frame, (0, 0), random.uniform(0.025, 0.06) * frame.shape[1]))
        bars = np.array([BARS[: random.integers(6, 9)]], np.uint8) * random.choice([191, 255])
        yield "colour bars", noisy(cv2.resize(bars.astype(np.uint8), (560, 480), interpolation=cv2.INTER_NEAREST))
    photographs = [getattr(data, name)() for name in PHOTOGRAPHS.split()]
    photographs += [data.stereo_motorcycle()[0], *load_sample_images().images]
    photographs.append(read_image(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))))
    for photograph in map(to_rgb, photographs):
        yield "photographs", photograph
        through_the_scope = resize(photograph, 560, 480) * (abs(x) + abs(y) < 1.65)[..., None]
        yield "photographs on a tower's screen", on_screen(through_the_scope, int(random.integers(4)))[0]


def judged(frame: np.ndarray) -> str | None:
    return why_unusable(frame, View.whole(frame))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of POLYP_DATA")
    paths = list(with_polyps(parser.parse_args().data))
    wrong = Counter(filter(None, (judged(read_image(path)) for path in paths)))
    print(f"frames with a polyp: {wrong.total()} of {len(paths)} called unusable {dict(wrong)}")
    called, count = Counter[str](), Counter[str]()
    for kind, picture in unusable([read_image(path) for path in paths[:: len(paths) // 20]]):
        count[kind] += 1
        called[kind] += judged(picture) is not None
    for kind in count:
        print(f"{kind}: {called[kind]} of {count[kind]}")
    print(f"all unusable pictures: {called.total()} of {count.total()}")


if __name__ == "__main__":
    main()
