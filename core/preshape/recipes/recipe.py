"""`Recipe` and `load`."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.errors import ArgumentError, FileError, option, warn_caller
from preshape.frameworks.rules import RULES
from preshape.io.picture import MOST_COLOR_CHANNELS, Picture, picture_to_array
from preshape.machine import usable_cores
from preshape.ops.arguments import is_on_gpu, whole_number
from preshape.ops.resizing import whole_size
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import convert_frame, read_source
from preshape.recipes.runner import PictureRunner, Runner, runner_for
from preshape.recipes.running import run_to_array
from preshape.recipes.saving import from_record, save_steps
from preshape.recipes.step import Step
from preshape.recipes.steps import Read, Resize
from preshape.transform import Transform
from preshape.workers.threads import map_on_threads


@dataclass(frozen=True, init=False, repr=False)
class Recipe:
    """A list of steps that takes a source to a model's input. It cannot be changed, and it pickles.

    >>> from preshape import Crop, Layout, Normalize, Resize
    >>> recipe = Recipe([Resize(8, fit="outside"), Crop(6), Normalize(0.5, 0.5), Layout("chw")])
    >>> recipe(np.zeros((30, 40, 3), np.uint8), device="numpy").shape
    (3, 6, 6)
    """

    steps: tuple[Step, ...]
    runner: Runner = field(compare=False)

    def __init__(self, steps: Iterable[Step]) -> None:
        if not isinstance(steps, Iterable):
            raise ArgumentError(f"a recipe takes a list of steps, not {steps!r}")
        object.__setattr__(self, "steps", tuple(steps))
        object.__setattr__(self, "runner", runner_for(self.steps))

    @property
    def is_audio(self) -> bool:
        return not isinstance(self.runner, PictureRunner)

    @property
    def pipeline(self) -> Pipeline:
        if not isinstance(self.runner, PictureRunner):
            raise ArgumentError("this recipe is for audio, and the call needs one for pictures")
        return self.runner.pipeline

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recipe":
        """Read what `save` wrote. Raises `ValueError` for an unknown step, key or version, or a bad value."""
        from preshape.io.json_text import read_json

        with _naming(path):
            return cls(from_record(read_json(os.fspath(path))))

    @classmethod
    def from_model(cls, model: str | os.PathLike[str], *, backend: str | None = None) -> "Recipe":
        """The preprocessing of a preset, a saved recipe, a config file, a model's folder or a Hub id.

        `backend` is transformers' "torchvision", its default, or "pil". Raises `ValueError` for a class or a
        setting that preshape does not implement.
        """
        from preshape.recipes.models import steps_for

        with _naming(model):
            return cls(steps_for(model, backend))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps as JSON that a person can edit."""
        save_steps(os.fspath(path), self.steps)

    def __call__(self, source: Any, *, device: str = "cpu") -> Any:
        """The result for a path, encoded bytes, a PIL image, or an HWC array or tensor, with no batch axis.

        An audio recipe takes a path, encoded bytes, or mono samples at its rate.
        Raises `ValueError` for a source that the recipe cannot serve, and warns of what was lost or damaged.
        """
        backend = load_backend(device)
        with _naming(source):
            result = self.runner.run(source, device, _Warner(source))
        return backend.deliver(result, source)

    def batch(
        self, sources: Iterable[Any], *, device: str = "cpu", jobs: int | None = None
    ) -> dict[str, Any]:
        """The arrays for `model(**batch)`, made on `jobs` threads. On "cuda" they stay on the GPU."""
        backend = load_backend(device)
        if isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable):
            raise ArgumentError(
                f"{option('sources')} must be a list of sources; call the recipe itself for one"
            )
        shape: Any = getattr(sources, "shape", ())
        if len(shape) == 3 and shape[2] <= MOST_COLOR_CHANNELS and not self.is_audio:
            raise ArgumentError(
                f"{option('sources')} is one picture of shape {tuple(shape)}; put it in a list"
            )
        if not (sources := list(sources)):
            raise ArgumentError(f"{option('sources')} is empty")
        threads = usable_cores() if jobs is None else whole_number(jobs, "jobs", 1)

        def work(number: int) -> Any:
            source = sources[number]
            try:
                return self.runner.make_item(source, device, _Warner(source))
            except (FileError, ArgumentError) as error:
                raise _named(error, _name_of(source) or f"source {number}") from error

        numbers = range(len(sources))
        # An array on a GPU leaves threads nothing to do, and belongs to this thread's stream.
        if threads == 1 or len(sources) == 1 or any(map(is_on_gpu, sources)):
            return self.runner.collate(map(work, numbers), len(sources), backend)
        with map_on_threads(work, numbers, threads, ordered=True) as items:
            return self.runner.collate(items, len(sources), backend)

    def transform(self, size: Any) -> Transform:
        """How the result lies on a picture of `size`, (height, width), once it is read and turned."""
        return self.pipeline.transform(whole_size(size, "size"))

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> Any:
        return self.steps[index]

    def __repr__(self) -> str:
        return "".join(["Recipe([\n", *(f"    {step},\n" for step in self.steps), "])"])

    def __reduce__(self) -> tuple[object, ...]:
        return Recipe, (self.steps,)


def load(
    source: Any, *, like: str | None = None, color: str | None = None, orient: bool | None = None
) -> NDArray[Any]:
    """The array that `preshape resize` sees in a path or bytes: HW, HWC, or NHWC for several frames.

    `like`, `color` and `orient` are those of `Read`. A palette picture gives its indices, unless `color` is
    given.
    """
    read = Read(like, color=color, orient=orient)
    # With `color`, the depth is what that framework's default resize takes.
    resizes = like and color and any((rule.like, rule.method) == (like, "area") for rule in RULES)
    pipeline = Pipeline([read, Resize(1, like=like)] if like and resizes else [read])
    listener = _Warner(source)
    with _naming(source):
        content = read_source(pipeline, source, load_backend("numpy"), listener)
        if not isinstance(content, Picture):
            return np.asarray(run_to_array(Pipeline([read]), content, load_backend("numpy"), listener))
        frames = tuple(convert_frame(pipeline, frame, content, listener) for frame in content.frames)
        array = picture_to_array(replace(content, frames=frames), listener.warn)
    return np.require(array[..., ::-1] if color == "bgr" else array, requirements=["C", "W"])


class _Warner:
    """Gives a command's warnings to Python's `warnings`, and drops its notes."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def warn(self, message: str) -> None:
        name = _name_of(self._source)
        warn_caller(f"{name}: {message}" if name else message)

    def note(self, message: str) -> None:
        """Notes explain flags."""


def _name_of(source: Any) -> str | None:
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else None


def _named(error: Exception, name: str) -> ArgumentError:
    kind = type(error) if isinstance(error, ArgumentError) else ArgumentError
    return kind(f"{name}: {error}")


@contextlib.contextmanager
def _naming(source: Any) -> Iterator[None]:
    """To a caller, a source that cannot be served is a bad argument."""
    try:
        yield
    except (FileError, ArgumentError) as error:
        raise _named(error, _name_of(source) or "the source") from error
