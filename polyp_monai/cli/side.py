"""Running a command in a side environment."""

import os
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
    os.execv(python, [python, "-m", module, *words])
