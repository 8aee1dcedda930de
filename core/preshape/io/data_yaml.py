"""Ultralytics' and Roboflow's `data.yaml`, which names a dataset's splits and classes."""

import os
from typing import Any

from preshape.errors import FileError
from preshape.io.detections.verbatim import quoted
from preshape.io.yolo import TASKS, KeypointShape, Task

_LARGEST = 8 << 20


def read_data_yaml(path: str) -> dict[Any, Any]:
    """Only plain values are built, so nothing in the file is run."""
    import yaml

    if os.path.getsize(path) > _LARGEST:
        raise FileError(f"is over {_LARGEST >> 20} MB, too large for a dataset's description")
    try:
        with open(path, "rb") as file:
            content = yaml.safe_load(file)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FileError(f"is not valid YAML{where}: {error.problem}") from None
    except yaml.YAMLError:
        raise FileError("is not text in UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:  # such as a date that is none
        raise FileError(f"is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise FileError('has no keys such as "train" and "names"')
    return content


def encode_data_yaml(content: dict[Any, Any]) -> bytes:
    import yaml

    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode()


def keypoint_shape(content: dict[Any, Any]) -> KeypointShape | None:
    match content.get("kpt_shape"):
        case None:
            return None
        case [int() | float() as count, 2 | 3 as width] if count >= 1 and count % 1 == 0:
            return int(count), int(width)
    raise FileError(f"has a {quoted('kpt_shape')} that is not like [17, 3] or [12, 2]")


def stated_kind(
    content: dict[Any, Any], task: Task | None, keypoints: KeypointShape | None
) -> tuple[Task | None, KeypointShape | None]:
    """Fills in what was not given."""
    task = task or next((each for each in TASKS if each == content.get("task")), None)
    return task, keypoints or (keypoint_shape(content) if task in (None, "pose") else None)


def class_names(content: dict[Any, Any]) -> dict[str, str]:
    """By the number of the class, as a label file writes it."""
    names = content.get("names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else ())
    return {str(number): str(name) for number, name in pairs if not isinstance(name, list | dict)}
