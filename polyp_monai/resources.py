"""Where the bundle and the recipes are: inside the package when installed, beside it in a checkout."""

from pathlib import Path

from polyp_monai.errors import UsageError

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent
BUNDLE = _ROOT / "bundles" / "polyp_segmentation"
PROMPT_WEIGHTS = BUNDLE / "models" / "prompt.pt"
RECIPES = _ROOT / "configs"
SHIPPED = {"accurate": ("inference.yaml",), "realtime": ("inference.yaml", "realtime.yaml")}
"""Each shipped model's configs in the built-in bundle; later ones override earlier ones."""


def _recipes() -> dict[str, Path]:
    return {path.stem: path for path in RECIPES.glob("*/*.yaml")}


def recipe_names() -> list[str]:
    return sorted(_recipes())


def find_recipe(name: str | Path) -> Path:
    """A built-in recipe by its name, or the user's own file."""
    if name in recipe_names():
        return _recipes()[str(name)]
    if Path(name).is_file():
        return Path(name)
    raise UsageError(f"No recipe {str(name)!r}. Give a YAML file or one of: {', '.join(recipe_names())}")
