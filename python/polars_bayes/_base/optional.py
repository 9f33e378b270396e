"""Dependencies that come with an extra, and are imported only when used."""

from __future__ import annotations

import importlib
from types import ModuleType


def optional_module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"this needs {name}, which comes with the '{extra}' extra of polars-bayes: "
            f'run `pip install ".[{extra}]"` in its source folder, or `pip install {name}`'
        ) from error
