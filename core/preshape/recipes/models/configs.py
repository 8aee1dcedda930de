"""Where a model's configs are: a file, a folder, or a repository of the Hugging Face Hub."""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from preshape.errors import ArgumentError, FileError, describe_error
from preshape.io.json_text import read_json
from preshape.io.kinds import kind_of
from preshape.paths import extension_of
from preshape.recipes.models.hub import Repository
from preshape.recipes.saving import with_whole_numbers

PROCESSOR, PREPROCESSOR, MODEL = "processor_config.json", "preprocessor_config.json", "config.json"
OPEN_CLIP, TOKENIZER = "open_clip_config.json", "tokenizer_config.json"
FILES = (PROCESSOR, PREPROCESSOR, MODEL, OPEN_CLIP)
_PRESETS = "imagenet, clip, yolo[:SIZE], yolo:WxH, yolo-rect[:SIZE], whisper[:MELS]"
_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)((?:/\w[\w.-]*)*)(?<!\.json)(?:@([\w./-]+))?", re.ASCII)
_WEIGHTS = {
    "onnx": "an ONNX model",
    "engine": "a TensorRT engine",
    "tflite": "a TensorFlow Lite model",
    "gguf": "a GGUF model",
    "torchscript": "a TorchScript model",
    **dict.fromkeys(("pt", "pth", "ckpt", "bin", "safetensors", "h5", "keras", "pb"), "a model's weights"),
}


@dataclass
class Configs:
    locate: Callable[[str], str | None] = lambda name: None
    """The path of a file, if the model has it."""
    name: str | None = None
    named: dict[str, Any] | None = None
    """The name and the content of the file, where the model was given as one."""
    _found: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    def find(self, name: str) -> dict[str, Any] | None:
        if name not in self._found:
            try:
                self._found[name] = None if (path := self.locate(name)) is None else _read_object(path)
            except FileError as error:
                raise FileError(f"its {name} {describe_error(error)}") from error
        return self._found[name]

    def read(self, name: str) -> dict[str, Any]:
        """Empty, if the model lacks it."""
        return self.find(name) or {}


def holds_configs(path: str) -> bool:
    return any(_in_folder(path, name) for name in FILES)


def find_configs(model: str | os.PathLike[str]) -> Configs:
    if not isinstance(model, str | os.PathLike):
        raise ArgumentError(f"a model is a name or a path, not a {type(model).__name__}")
    path = os.path.expanduser(model)
    if os.path.isdir(path):
        return Configs(functools.partial(_in_folder, path))
    if os.path.exists(path):
        if what := _WEIGHTS.get(extension_of(path)):
            raise ArgumentError(
                f"is {what}, which does not say how its input is prepared; "
                "give the model's config, or a preset such as yolo:640"
            )
        folder, name = os.path.split(path)
        return Configs(functools.partial(_in_folder, folder), name, _read_object(path))
    if isinstance(model, str) and (match := _HUB_ID.fullmatch(model)):
        return Configs(Repository(match[1], match[2].lstrip("/"), match[3], FILES).locate)
    raise ArgumentError(
        f"is no file or folder, no Hub id such as facebook/dinov2-small, and none of the presets: {_PRESETS}"
    )


def _read_object(path: str) -> dict[str, Any]:
    if os.path.isfile(path):  # weights are refused by name, and never read
        kind_of(path, ("JSON",))
    if not isinstance(config := with_whole_numbers(read_json(path)), dict):
        raise FileError("is not a JSON object, as a config or a recipe is")
    return config


def _in_folder(folder: str, name: str) -> str | None:
    return path if os.path.isfile(path := os.path.join(folder, name)) else None
