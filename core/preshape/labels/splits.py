"""Where a `data.yaml` has its pictures and labels, by Ultralytics' rules, and what its copy says."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from preshape.errors import FileError, Warn
from preshape.io.detections.verbatim import quoted
from preshape.io.yolo import Kind

IMAGES, LABELS, MASKS = "images", "labels", "masks"

_SPLITS = ("train", "val", "validation", "valid", "test", "minival")
_NEEDED = _SPLITS[:3]
_MASKS_KEY = "masks_dir"


def with_usual_keys(content: Mapping[Any, Any]) -> dict[Any, Any]:
    """A split may be named "Train" or "Validation", and Ultralytics finds it only in small letters."""
    missing = set(_SPLITS).difference(content)
    return {str(key).lower() if str(key).lower() in missing else key: value for key, value in content.items()}


def split_places(path: str, content: Mapping[Any, Any], warn: Warn) -> dict[str, list[str]]:
    """For each split, its folders and list files. One that training can do without may be missing."""
    beside, stated = os.path.dirname(path), _as_path(content.get("path") or ".")
    # The stated root may be another machine's, or start where Ultralytics keeps its datasets.
    roots = [os.path.join(beside, stated), stated, beside, os.path.join(beside, os.pardir, stated)]
    splits = {}
    for split in (key for key in _SPLITS if content.get(key)):
        entries = content[split] if isinstance(content[split], list) else [content[split]]
        places = [_find(_as_path(entry), roots) for entry in entries]
        if None not in places:
            splits[split] = list(filter(None, places))
            continue
        message = f"has {quoted(split)}: {quoted(entries[places.index(None)])}, which does not exist"
        if split in _NEEDED:
            raise FileError(message)
        warn(f"{message}, so that split is left out")
    if not splits:
        raise FileError('names no split, such as "train" or "val"')
    return splits


def listed_pictures(path: str) -> Iterator[str]:
    """The lines of a list file. Those that start with ./ are relative to it."""
    with open(path, "rb") as file:
        data = file.read()
    beside = os.path.dirname(path)
    for line in data.decode(json.detect_encoding(data), "surrogateescape").splitlines():
        if name := line.strip().strip("\"'").replace("\\", "/"):
            # CVAT puts a folder "data" in front, which its export lacks.
            places = [os.path.join(beside, name), name, os.path.join(beside, name.removeprefix("data/"))]
            yield os.path.normpath(next(filter(os.path.lexists, places), places[0]))


def companion_stem(picture: str, folder: str) -> str:
    """A picture's path without its extension, and with `folder` for the last "images" in it."""
    stem = os.path.splitext(os.path.abspath(picture))[0]
    return f"{os.sep}{folder}{os.sep}".join(stem.rsplit(f"{os.sep}{IMAGES}{os.sep}", 1))


def masks_folder(content: Mapping[Any, Any]) -> str:
    """The one that takes the place of "images", in a dataset for semantic segmentation."""
    return _as_path(content.get(_MASKS_KEY) or MASKS)


def new_description(content: Mapping[Any, Any], splits: Mapping[str, Any], kind: Kind) -> dict[Any, Any]:
    """Without `path`, Ultralytics starts at the file's own folder, so the dataset can be moved."""
    new = {key: value for key, value in content.items() if key not in ("path", "download", "yaml_file")}
    new = {key: value for key, value in new.items() if key in splits or key not in _SPLITS or not value}
    new |= {split: f"{IMAGES}/{split}" for split in splits}
    new |= {_MASKS_KEY: MASKS} if new.get(_MASKS_KEY) else {}
    return new | ({"kpt_shape": list(kind.keypoints)} if kind.keypoints else {})


def _as_path(value: object) -> str:
    if not isinstance(value, str | int) or "\0" in str(value):
        raise FileError(f"has a {type(value).__name__} where a path belongs")
    return os.path.expanduser(str(value).replace("\\", "/"))


def _find(entry: str, roots: list[str]) -> str | None:
    """Roboflow's paths start with a ../ too many."""
    places = (os.path.join(root, each) for root in roots for each in (entry, entry.removeprefix("../")))
    return next(map(os.path.normpath, filter(os.path.exists, places)), None)
