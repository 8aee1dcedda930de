"""Runs of `resize`, `pad` and `tile` that take labels and masks along with the pictures."""

from typing import Any, cast

from preshape.paths import YAML_EXTENSIONS, extension_of
from preshape.run import Destination, Formats, Inputs, Path, Run, RunOptions
from preshape.run.options import paths_of


class DatasetOptions(RunOptions, total=False):
    """`preshape.files` says what each means."""

    labels: Path | None
    masks: Path | None
    mask_fill: float | None
    min_visible: float | None
    task: str | None
    keypoints: tuple[int, int] | None
    preview: Path | None


_OWN_KEYS = DatasetOptions.__annotations__.keys() - RunOptions.__annotations__.keys()


def picture_run(
    inputs: Inputs,
    output: Destination,
    formats: Formats,
    options: DatasetOptions,
    metadata: str,
    max_pixels: int | None,
    accept_damaged: bool,
    drop_empty: bool = False,
) -> Run:
    """A plain run, unless it is given a dataset's keywords or its data.yaml.

    The command's `metadata`, `max_pixels` and `accept_damaged` hold for the masks too.
    """
    given: dict[str, Any] = {
        key: value for key, value in options.items() if key in _OWN_KEYS and value is not None
    }
    shared = cast(RunOptions, {key: value for key, value in options.items() if key not in _OWN_KEYS})
    paths = paths_of(inputs)
    has_yaml = any(extension_of(path) in YAML_EXTENSIONS for path in paths)
    if not (given or drop_empty or has_yaml):
        return Run(paths, output, formats, shared)
    from preshape.files.datasets.run import DatasetRun, Settings

    given |= {"metadata": metadata, "max_pixels": max_pixels, "accept_damaged": accept_damaged}
    return DatasetRun(paths, output, formats, shared, Settings.of(paths, drop_empty, given))
