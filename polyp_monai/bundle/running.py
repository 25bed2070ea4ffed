"""What a config can learn about itself: its entries with every overlay and override, and where it lies."""

import gc
import json
import sys
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from monai.bundle import ConfigParser, ConfigWorkflow

from polyp_monai.errors import UsageError
from polyp_monai.stored.configs import read_metadata

Kind = TypeVar("Kind")


def _living(kind: type[Kind]) -> list[Kind]:
    return [one for one in gc.get_objects() if issubclass(type(one), kind)]


class RunningConfig:
    """A component that stands for the config in which it is named.

    MONAI gives a component its resolved arguments, and no way to its parser. Yet a bundle can record the `network_def`
    that ran, or refuse a mistyped override, only from the unresolved entries. So this looks for the one parser that
    holds this very object, which is the same whoever runs the config.
    """

    @cached_property
    def parser(self) -> ConfigParser:
        for parser in _living(ConfigParser):
            if any(content is self for content in parser.ref_resolver.resolved_content.values()):
                return parser
        raise RuntimeError("RunningConfig works only as a component of a config")

    @cached_property
    def workflow(self) -> ConfigWorkflow | None:
        return next((one for one in _living(ConfigWorkflow) if vars(one).get("parser") is self.parser), None)

    def entries(self) -> dict[str, Any]:
        """A copy of the config, unresolved. An object that was passed from Python is given by its class."""
        config = {key: value for key, value in self.parser.get().items() if key != "_meta_"}
        return json.loads(json.dumps(config, default=_as_text))

    def change(self, key: str, value: Any) -> None:
        """Replace a plain entry that nothing has read yet, and leave what has been built alone."""
        self.parser.get()[key] = value
        self.parser.ref_resolver.items[key].update_config(value)

    def root(self) -> str:
        """The bundle that the first config file lies in.

        A consumer that has no workflow, as MONAI Deploy, puts its bundle on `sys.path`. Otherwise it is the current
        folder, as in MONAI.
        """
        if self.workflow:
            return str(self.workflow.config_root_path.resolve().parent)
        for folder in map(Path, sys.path):
            if (folder / "configs/metadata.json").is_file() and read_metadata(folder) == self.parser.get("_meta_"):
                return str(folder)
        return "."

    def component(self, key: str) -> dict[str, Any]:
        """A component's `_target_` and its arguments, with references resolved."""
        entry = self.parser[key]
        if not isinstance(entry, dict) or not isinstance(entry.get("_target_"), str):
            raise UsageError(f"Give {key} as a _target_ and its arguments, so that the bundle can record it")
        resolved = {name: self.parser.get_parsed_content(f"{key}#{name}") for name in entry}
        try:
            return json.loads(json.dumps(resolved))
        except TypeError as error:
            raise UsageError(
                f"The arguments of {key} must be plain values, which a bundle can store: {error}"
            ) from None


def _as_text(value: Any) -> str:
    return str(value) if isinstance(value, Path) else f"<{type(value).__name__}>"


def read_sibling(bundle_root: str, name: str) -> ConfigParser:
    """Another config of the bundle. The JSON configs, which some of MONAI's tools insist on, hand on to it."""
    parser = ConfigParser()
    parser.read_config(str(Path(bundle_root) / "configs" / name))
    parser["bundle_root"] = str(Path(bundle_root).absolute())
    return parser
