"""Side environments for the two tools that cannot share the product's.

MONAI Label needs pydicom 2. The Deploy SDK installs itself into the `monai` package, after which every
`import monai` loads Holoscan and Label no longer starts. So each gets a small environment that holds only what
differs, and borrows PyTorch and everything else from this one.
"""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import polyp_monai
from polyp_monai.errors import PolypError


@dataclass(frozen=True)
class SideEnvironment:
    """It lies within the current environment, or below `POLYP_ENVIRONMENTS`.

    Attributes:
        command: the `polyp-monai` command that uses it.
        package: what can be imported once it is installed.
        installs: the arguments of each `pip install`.
    """

    command: str
    package: str
    installs: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return Path(os.environ.get("POLYP_ENVIRONMENTS") or sys.prefix).absolute() / f"monai-{self.command}"

    def path(self, name: str) -> Path:
        """`purelib` or `scripts`."""
        return Path(sysconfig.get_path(name, "venv", {"base": str(self.folder), "platbase": str(self.folder)}))

    def install(self) -> None:
        venv.create(self.folder, clear=True, symlinks=os.name != "nt")
        borrowed = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
        borrowed.append(str(Path(polyp_monai.__file__).parents[1]))
        # Python reads these files in name order, and Holoscan's needs a borrowed package.
        (self.path("purelib") / "00-polyp-monai.pth").write_text("\n".join(borrowed), encoding="utf-8")
        pip = [str(self.path("scripts") / "python"), "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        for arguments in self.installs:
            if subprocess.run([*pip, *arguments.split()], check=False).returncode:
                raise PolypError(f"pip could not install {self.package} in {self.folder}")

    def python(self) -> str:
        """The interpreter that has the tool: this one, if the user installed it here."""
        if (self.path("purelib") / self.package).is_dir():
            return str(self.path("scripts") / "python")
        if find_spec(self.package):
            return sys.executable
        raise PolypError(f"This needs an environment of its own. Create it with: polyp-monai {self.command} --install")


LABEL = SideEnvironment(
    "label",
    "monailabel",
    (
        # What its server imports. It also declares SAM 2 and all of ITK, which are large and serve other apps.
        "pydicom==2.4.5 dicomweb-client[gcp]==0.59.3 pynetdicom==2.1.1 jsonschema simpleitk bcrypt expiring-dict "
        "expiringdict girder-client httpx itk-core itk-io passlib psutil pydantic-settings pyjwt python-multipart "
        "requests-toolbelt schedule shapely timeloop watchdog",
        # pydicom-seg asks for NumPy 1, on which the borrowed SciPy does not run. Label only imports it.
        "--no-deps monailabel==0.8.5 pydicom-seg==0.4.1",
        # Label imports distutils. From Python 3.12 on, only a setuptools within the environment itself supplies that.
        "--no-deps --ignore-installed setuptools",
    ),
)
DEPLOY = SideEnvironment(
    "deploy",
    "holoscan",
    (
        "monai-deploy-app-sdk==4.0.0 highdicom>=0.28 pydicom>=3",
        # `monai.deploy` must lie in the same folder as the rest of `monai`.
        "--no-deps --ignore-installed monai==1.6.2",
    ),
)
