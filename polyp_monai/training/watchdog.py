"""Marking an MLflow run as killed when its process dies without a chance to say so."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

_DETACH = "import subprocess, sys; subprocess.Popen([sys.executable, '-P', sys.argv[1]], stdin=sys.stdin)"


class Watchdog:
    """An idle process that acts when its pipe closes unannounced.

    It is no child of ours, since MONAI Label stops a fine-tune by killing its children too.
    """

    def __init__(self, uri: str, run_id: str, lock: Path) -> None:
        starter = subprocess.Popen(
            [sys.executable, "-c", _DETACH, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )
        assert starter.stdin
        self._pipe = starter.stdin
        self._pipe.write(json.dumps([uri, run_id, str(lock.absolute())]).encode() + b"\n")
        starter.wait()

    def dismiss(self) -> None:
        with contextlib.suppress(OSError), self._pipe:
            self._pipe.write(b"dismissed\n")


def _watch() -> None:
    uri, run_id, lock = json.loads(sys.stdin.readline())
    if sys.stdin.readline():
        return

    from filelock import FileLock
    from mlflow import MlflowClient

    if not Path(lock).parent.exists():
        return
    client = MlflowClient(uri)
    with FileLock(lock, timeout=0):  # raises if the run has been resumed since
        pass
    if client.get_run(run_id).info.status == "RUNNING":
        client.set_terminated(run_id, "KILLED")


if __name__ == "__main__":
    _watch()
