"""Real servers on loopback, and MONAI Label's real client."""

import base64
import io
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import psutil
import requests
from PIL import Image

from polyp_monai.integrations.environments import LABEL

BIN = Path(sys.executable).parent


@dataclass
class Server:
    url: str
    process: subprocess.Popen

    def memory(self):
        parent = psutil.Process(self.process.pid)
        return sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True)))


@contextmanager
def serving(program, *words, health, log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command = [BIN / program, *map(str, words), "--port", str(port)]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=env, cwd=log.parent, start_new_session=True
        )
    try:
        server = Server(f"http://127.0.0.1:{port}", process)
        wait_for(lambda: process.poll() is not None or _answers(server.url + health))
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)
    return value


def label_client(server, folder):
    """The client is one self-contained file, so it loads here although its package is in another environment."""
    spec = spec_from_file_location("monailabel_client", LABEL.path("purelib") / "monailabel/client/client.py")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module.MONAILabelClient(server.url, tmpdir=str(folder))


def ask_mlflow(server, content):
    body = {"dataframe_records": [{"image": base64.b64encode(content).decode()}]}
    return requests.post(f"{server.url}/invocations", json=body, timeout=120)


def ask_label(server, content):
    files = {"file": ("frame.png", content)}
    return requests.post(f"{server.url}/infer/polyp", params={"output": "image"}, files=files, timeout=120)


def mask_of(response):
    """The mask in a good answer of either server."""
    is_json = "json" in response.headers["content-type"]
    content = base64.b64decode(response.json()["predictions"][0]["mask"]) if is_json else response.content
    return np.asarray(Image.open(io.BytesIO(content))) > 0
