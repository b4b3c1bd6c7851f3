"""Other people's models, through packages that are optional installs."""

import importlib
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image

from ff_ros.errors import InputError

IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PIP = f"{shlex.quote(sys.executable)} -m pip"  # the shell's own pip often belongs to another Python
TRANSFORMERS = "transformers>=5" if torch.__version__ >= "2.6" else "transformers>=5,<5.20"  # later ones need torch 2.6
INSTALL_LINES = {
    "transformers": f'{PIP} install "{TRANSFORMERS}"',
    "lang_sam": f"{PIP} install git+https://github.com/luca-medeiros/lang-segment-anything.git",
    "pytorch3d": "conda install -c conda-forge pytorch3d",
}


def require(package: str) -> None:
    """Raise the install line if an optional package is absent. It imports nothing, so it is quick."""
    if package not in sys.modules and find_spec(package) is None:
        line = INSTALL_LINES.get(package, f"{PIP} install {package}")
        raise InputError(f"this needs the optional package {package}: {line}")


def optional(package: str) -> ModuleType:
    require(package)
    was_autocast = torch.is_autocast_enabled()
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise InputError(f"the optional package {package} is installed, but cannot be imported: {error}") from error
    finally:
        torch.set_autocast_enabled(was_autocast)  # lang_sam turns it on for good, under our own networks too


def pretrained(kind: str, name: str, **options: Any) -> Any:
    """`kind` is a class of `transformers`, and `name` a hub id or a folder."""
    transformers = optional("transformers")
    if not transformers.is_torch_available():
        versions = f"transformers {transformers.__version__} does not take torch {torch.__version__}"
        raise InputError(f"{versions}; upgrade torch, or: {INSTALL_LINES['transformers']}")
    loader = getattr(transformers, kind)
    try:
        return loader.from_pretrained(str(Path(name).expanduser()), trust_remote_code=False, **options)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot load the model {name!r}: {error}") from error


def normalised_square(color: np.ndarray, side: int) -> torch.Tensor:
    """(1, 3, side, side), as vision backbones take it. Their own processors need torchvision for no more than this."""
    square = np.asarray(Image.fromarray(color).resize((side, side), Image.Resampling.BILINEAR)) / 255
    return torch.from_numpy((square - IMAGENET_MEAN) / IMAGENET_SPREAD).float().permute(2, 0, 1)[None]
