"""Running a command in a side environment."""

import os
import signal
import subprocess
import sys
from typing import NoReturn

from polyp_monai.integrations.environments import SideEnvironment


def install_environment(environment: SideEnvironment) -> int:
    environment.install()
    print(f"Installed in {environment.folder}")
    return 0


def become(python: str, module: str, *words: str) -> NoReturn:
    """Replace this process, so that signals and the exit status are the module's own."""
    sys.stdout.flush()
    command = [python, "-m", module, *words]
    if sys.platform == "win32":
        # Its `execv` splits arguments at their spaces, and returns to the prompt while the program still runs.
        child = subprocess.Popen(command)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the console sends Ctrl-C to the child too
        sys.exit(child.wait())
    os.execv(python, command)
