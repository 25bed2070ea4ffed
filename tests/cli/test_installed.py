"""The product as it arrives on another machine."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file

from tests.support import TINY, TRAIN_CONFIG, flags, python

CHECKOUT = Path(__file__).parents[2]
REFUSE_NETWORK = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open(os.environ["ATTEMPTS"], "a") as log:
            print(event, arguments[-2:], file=log)
        raise OSError("no network")

sys.addaudithook(refuse)
"""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(origin, tmp_path):
    source = tmp_path / "source"
    for name in ("polyp_monai", "bundles", "configs"):
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    if origin == "wheel":
        python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
            subprocess.run(["git", *words], cwd=source, check=True, capture_output=True)
        package = f"git+{source.as_uri()}"
    # The new environment borrows the dependencies, but not the checkout that is installed beside them.
    python("-m", "venv", "--without-pip", tmp_path / "venv")
    python("-m", "pip", "--python", tmp_path / "venv/bin/python", "install", "--no-deps", package)
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    shutil.rmtree(source)

    def command(*words):
        done = subprocess.run([tmp_path / "venv/bin/polyp-monai", *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    command("demo")
    assert len(list(tmp_path.glob("polyp-demo/prediction/masks/*.png"))) == 24
    for model in ("accurate", "realtime"):
        command("predict", "polyp-demo/test/images/phantom-000.png", "-o", model, "--model", model)


def test_training_and_prediction_open_no_connection(phantoms, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(REFUSE_NETWORK)
    # Libraries switch their telemetry off under CI or pytest, which would hide it from this test.
    env = {key: os.environ[key] for key in ("PATH", "OMP_NUM_THREADS") if key in os.environ}
    env |= {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path), "ATTEMPTS": str(tmp_path / "attempts")}
    cache = tmp_path / ".cache/huggingface/hub/models--timm--resnet10t.c3_in1k"
    (cache / "snapshots/abc").mkdir(parents=True)
    (cache / "refs").mkdir()
    (cache / "refs/main").write_text("abc")
    save_file(timm.create_model("resnet10t").state_dict(), cache / "snapshots/abc/model.safetensors")
    torch.save(timm.create_model("resnet10t").state_dict(), tmp_path / "encoder.pt")

    words = flags(**{**TINY, "pretrained": True}, epochs=1, dataset_dir=phantoms, output_dir=tmp_path / "monai")
    python("-m", "monai.bundle", "run", "--config_file", TRAIN_CONFIG, *words, env=env)
    words = flags(recipe="demo", pretrained=tmp_path / "encoder.pt", epochs=1, output=tmp_path / "run")
    python("-m", "polyp_monai.cli", "train", phantoms, *words, env=env)
    words = flags(model=tmp_path / "run", output=tmp_path / "out")
    python("-m", "polyp_monai.cli", "predict", phantoms / "images", *words, env=env)
    assert not (tmp_path / "attempts").exists(), (tmp_path / "attempts").read_text()

    subprocess.run([sys.executable, "-c", "import socket; socket.getaddrinfo('127.0.0.1', 1)"], env=env, check=False)
    assert "getaddrinfo" in (tmp_path / "attempts").read_text()


def test_help_imports_nothing_heavy():
    script = "import sys, polyp_monai.cli.main as m; m.build_parser(); print({'torch', 'numpy'} & set(sys.modules))"
    assert python("-c", script).strip() == "set()"
