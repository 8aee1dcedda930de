"""From files to a model's exact input and back, with the same bits as the framework you name."""

import importlib
from typing import TYPE_CHECKING

from preshape.errors import PreshapeError as PreshapeError
from preshape.errors import PreshapeWarning as PreshapeWarning
from preshape.loading import loading
from preshape.version import __version__ as __version__

# Each module is imported when one of its names is first used: start-up is most of a small run.
_MODULES = {
    "files.saving": ("save",),
    "comparison": ("Comparison", "compare"),
    "decoding": ("Detections", "decode"),
    "identification": ("Identification", "identify"),
    "ops.frame": ("frame", "frame_shape", "overlap_add"),
    "ops.mel": ("mel",),
    "ops.merge": ("merge_boxes",),
    "ops.nms": ("nms", "soft_nms"),
    "ops.pad": ("mirror_pad", "pad"),
    "ops.resize": ("resize",),
    "recipes.audio.steps": ("CollateAudio", "FitLength", "Mel", "ReadAudio", "StackFrames", "Standardize"),
    "recipes.recipe": ("Recipe", "load"),
    "recipes.steps": (
        "Collate",
        "Crop",
        "Layout",
        "MultiCrop",
        "Normalize",
        "Pad",
        "Patches",
        "Read",
        "Resize",
    ),
    "transform": ("Transform",),
    "tiles.cutting": ("tile",),
    "tiles.stitching": ("stitch",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

# isort: off
if TYPE_CHECKING:  # the same names, for editors and type checkers
    from preshape import files as files
    from preshape.comparison import Comparison as Comparison, compare as compare
    from preshape.decoding import Detections as Detections, decode as decode
    from preshape.files.saving import save as save
    from preshape.identification import Identification as Identification, identify as identify
    from preshape.ops.frame import frame as frame, frame_shape as frame_shape, overlap_add as overlap_add
    from preshape.ops.mel import mel as mel
    from preshape.ops.merge import merge_boxes as merge_boxes
    from preshape.ops.nms import nms as nms, soft_nms as soft_nms
    from preshape.ops.pad import mirror_pad as mirror_pad, pad as pad
    from preshape.ops.resize import resize as resize
    from preshape.recipes.audio.steps import (
        CollateAudio as CollateAudio,
        FitLength as FitLength,
        Mel as Mel,
        ReadAudio as ReadAudio,
        StackFrames as StackFrames,
        Standardize as Standardize,
    )
    from preshape.recipes.recipe import Recipe as Recipe, load as load
    from preshape.recipes.steps import (
        Collate as Collate,
        Crop as Crop,
        Layout as Layout,
        MultiCrop as MultiCrop,
        Normalize as Normalize,
        Pad as Pad,
        Patches as Patches,
        Read as Read,
        Resize as Resize,
    )
    from preshape.transform import Transform as Transform
    from preshape.tiles.cutting import tile as tile
    from preshape.tiles.stitching import stitch as stitch
else:
    __all__ = ["PreshapeError", "PreshapeWarning", "__version__", "files", *_HOMES]

    def __getattr__(name: str) -> object:
        if name == "files":
            return importlib.import_module("preshape.files")
        if name not in _HOMES:
            raise AttributeError(f"module 'preshape' has no attribute {name!r}")
        with loading:
            value = globals()[name] = getattr(importlib.import_module(f"preshape.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
