"""Where a model's configs are: a file, a folder, or a repository of the Hugging Face Hub."""

import functools
import os
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from preshape.errors import ArgumentError, FileError
from preshape.io.json_text import read_json
from preshape.io.kinds import kind_of
from preshape.recipes.models.presets import NAMES

PROCESSOR, PREPROCESSOR, MODEL = FILES = ("processor_config.json", "preprocessor_config.json", "config.json")
_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?<!\.json)(?:@([\w./-]+))?", re.ASCII)


class Configs(NamedTuple):
    locate: Callable[[str], str | None]
    """The path of one of `FILES`, if the model has it."""
    name: str | None = None
    named: dict[str, Any] | None = None
    """The name and the content of the file, where the model was given as one."""

    def read(self, name: str) -> dict[str, Any] | None:
        try:
            return None if (path := self.locate(name)) is None else _read_object(path)
        except FileError as error:
            raise FileError(f"its {name} {error}") from error


def holds_configs(path: str) -> bool:
    return any(_in_folder(path, name) for name in FILES)


def find_configs(model: str | os.PathLike[str]) -> Configs:
    if not isinstance(model, str | os.PathLike):
        raise ArgumentError(f"a model is a name or a path, not a {type(model).__name__}")
    path = os.path.expanduser(model)
    if os.path.isdir(path):
        return Configs(functools.partial(_in_folder, path))
    if os.path.exists(path):
        folder, name = os.path.split(path)
        return Configs(functools.partial(_in_folder, folder), name, _read_object(path))
    if isinstance(model, str) and (match := _HUB_ID.fullmatch(model)):
        return Configs(functools.partial(_on_hub, match[1], match[2]))
    raise ArgumentError(
        f"is no file or folder, no Hub id such as facebook/dinov2-small, and none of the presets: {NAMES}"
    )


def _read_object(path: str) -> dict[str, Any]:
    if os.path.isfile(path):  # weights are refused by name, and never read
        kind_of(path, ("JSON",))
    if not isinstance(config := read_json(path), dict):
        raise FileError("is not a JSON object, as a config or a recipe is")
    return config


def _in_folder(folder: str, name: str) -> str | None:
    return path if os.path.isfile(path := os.path.join(folder, name)) else None


def _on_hub(repository: str, revision: str | None, name: str) -> str | None:
    try:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
    except ImportError:
        raise ArgumentError(
            "is no file or folder, and a Hub id needs the hub extra: install preshape[hub]"
        ) from None
    try:
        return hf_hub_download(repository, name, revision=revision)
    except errors.LocalEntryNotFoundError as error:
        if getattr(getattr(error.__cause__, "response", None), "status_code", None) == HTTPStatus.NOT_FOUND:
            return None  # a mirror does not say which of the repository and the file is missing
        # Offline, a file that the repository lacks looks like one that was never fetched.
        if any(
            isinstance(try_to_load_from_cache(repository, each, revision=revision), str) for each in FILES
        ):
            return None
        raise ArgumentError(
            "is not in the Hub's cache, and the Hub is offline or cannot be reached"
        ) from error
    except errors.EntryNotFoundError:
        return None
    except errors.GatedRepoError as error:
        raise ArgumentError("is gated: accept its terms on the Hub, and log in with hf auth login") from error
    except errors.RepositoryNotFoundError as error:
        raise ArgumentError(
            "is no file or folder, and the Hub has no such model that you may read"
        ) from error
    except (OSError, ValueError) as error:
        raise ArgumentError(f"cannot be fetched from the Hub: {str(error).splitlines()[0]}") from error
