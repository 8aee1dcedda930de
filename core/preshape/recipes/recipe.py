"""`Recipe` and `load`."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Backend, beside, load_backend
from preshape.errors import ArgumentError, FileError, Message, Warn, naming, option, warn_caller
from preshape.frameworks.rules import RULES
from preshape.io.picture import MOST_COLOR_CHANNELS, Picture, picture_to_array
from preshape.machine import usable_cores
from preshape.ops.arguments import is_on_gpu, switch, whole_number
from preshape.ops.resizing import whole_size
from preshape.recipes.collating import collate, make_item
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import Content, convert_frame, read_source, settled
from preshape.recipes.running import run_to_array
from preshape.recipes.saving import from_record, save_steps
from preshape.recipes.step import AudioStep, Step
from preshape.recipes.steps import Read, Resize
from preshape.transform import Transform
from preshape.workers.threads import map_on_threads

if TYPE_CHECKING:
    from preshape.recipes.audio.pipeline import AudioPipeline

STEP_OF_OPTION = {"method": "Resize", "layout": "Read", "color": "Read"}
"""Options that only a recipe's steps have, whether it is called or given to `prepare`."""
_OWNERS = STEP_OF_OPTION | {
    "max_pixels": "Read",
    "accept_damaged": "Read",
    "channel": "ReadAudio",
    "truncate": "Recipe.from_model",
    "chunk": "files.prepare",
}


@dataclass(frozen=True, init=False, repr=False)
class Recipe:
    """What takes a source to a model's input. It cannot be changed, and it pickles.

    steps: in order, and either all for pictures or all for audio.

    >>> from preshape import Crop, Layout, Normalize, Resize
    >>> recipe = Recipe([Resize(8, fit="outside"), Crop(6), Normalize(0.5, 0.5), Layout("chw")])
    >>> recipe(np.zeros((30, 40, 3), np.uint8), device="numpy").shape
    (3, 6, 6)
    """

    steps: tuple[Step, ...]
    _pipeline: "Pipeline | AudioPipeline" = field(compare=False)

    def __init__(self, steps: Iterable[Step]) -> None:
        if not isinstance(steps, Iterable):
            raise ArgumentError(f"a recipe takes a list of steps, not {steps!r}")
        object.__setattr__(self, "steps", tuple(steps))
        if any(isinstance(step, AudioStep) for step in self.steps):
            from preshape.recipes.audio.pipeline import AudioPipeline

            object.__setattr__(self, "_pipeline", AudioPipeline(self.steps))
        else:
            object.__setattr__(self, "_pipeline", Pipeline(self.steps))

    @property
    def is_audio(self) -> bool:
        return not isinstance(self._pipeline, Pipeline)

    @property
    def pipeline(self) -> Pipeline:
        if not isinstance(self._pipeline, Pipeline):
            raise ArgumentError("this recipe is for audio, and the call needs one for pictures")
        return self._pipeline

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recipe":
        """Read a saved recipe.

        path: a file that `save` wrote.

        Returns the `Recipe`. Raises `ValueError` for an unknown step, key or version, or a bad value.
        """
        from preshape.io.json_text import read_json

        with _naming(path):
            return cls(from_record(read_json(os.fspath(path))))

    @classmethod
    def from_model(
        cls,
        model: str | os.PathLike[str],
        *,
        backend: str | None = None,
        modality: str | None = None,
        truncate: bool = False,
        **settings: Any,
    ) -> "Recipe":
        """Make the recipe that gives a model what its processor would.

        model: a preset, a saved recipe, a config file, a model's folder or a Hub id.
        backend: transformers' "torchvision", its default, or "pil".
        modality: for a model that takes both, "picture", the default, or "audio".
        truncate: cut a recording that is longer than the model takes, and do not refuse it.
        settings: as the same keywords to the framework's call, such as `max_pixels` or `size`.

        Returns the `Recipe`. Raises `ValueError` for anything that would not be exact.
        """
        return cls(recipe_for_model(model, backend, modality, truncate, settings, lambda: "picture"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps as JSON that a person can edit.

        path: the file to write.
        """
        save_steps(os.fspath(path), self.steps)

    def __call__(self, source: Any, *, device: str = "cpu") -> Any:
        """Apply the steps to one source.

        source: a path, a file's bytes or an open binary file; a PIL image; or an array or tensor, which is HW
            or HWC, or (samples,) for audio.
        device: "cpu", "numpy" or "cuda".

        Returns an array with no batch axis. After `MultiCrop`, the first axis counts the crops. Raises
        `ValueError` for a source that the recipe cannot serve, and warns of what was lost or damaged.
        """
        backend, pipeline = load_backend(device), self._pipeline
        warn = self._warn_about(source)
        with self._serving(_name_of(source) or "the source"), beside(device, [source]):
            if isinstance(pipeline, Pipeline):
                result = run_to_array(pipeline, _read(pipeline, source, backend, warn), backend, warn)
            else:
                from preshape.recipes.audio import reading, running

                samples = reading.read_source(pipeline, source, backend, warn)
                result = running.finish(
                    pipeline, running.make_clip(pipeline, samples, backend, warn).values, backend
                )
        return backend.deliver(result, source)

    def batch(
        self, sources: Iterable[Any], *, device: str = "cpu", jobs: int | None = None
    ) -> dict[str, Any]:
        """Apply the steps to several sources, and join the results.

        sources: a list of what a call of the recipe takes.
        device: "cpu", "numpy" or "cuda", where the arrays then stay on the GPU.
        jobs: how many threads. The default is the usable cores.

        Returns the arrays for `model(**batch)`, by name.
        """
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
        on_gpu = beside(device, sources)

        def work(number: int) -> tuple[Any, list[str]]:
            source, messages = sources[number], list[str]()
            with self._serving(_name_of(source) or f"source {number}"), on_gpu:
                return self._item(source, device, messages.append), messages

        def collated(results: Iterator[tuple[Any, list[str]]]) -> dict[str, Any]:
            def items() -> Iterator[Any]:
                for source, (item, messages) in zip(sources, results, strict=True):
                    for message in messages:  # here, as only this thread can point at the caller
                        self._warn_about(source)(message)
                    yield item

            if isinstance(self._pipeline, Pipeline):
                return collate(self._pipeline, items(), len(sources), backend)
            from preshape.recipes.audio import running

            batch = running.collate(self._pipeline, [clip for clips in items() for clip in clips], backend)
            return {key: backend.resident(array) for key, array in batch.items()}

        numbers = range(len(sources))
        # An array on a GPU leaves threads nothing to do, and belongs to this thread's stream.
        if threads == 1 or len(sources) == 1 or any(map(is_on_gpu, sources)):
            with on_gpu:
                return collated(map(work, numbers))
        with map_on_threads(work, numbers, threads, ordered=True) as results:
            return collated(results)

    def _item(self, source: Any, device: str, warn: Warn) -> Any:
        """A source's share of the work on a batch. Several threads may call it at once."""
        pipeline, backend = self._pipeline, load_backend(device)
        if isinstance(pipeline, Pipeline):
            content = _read(pipeline, source, backend, warn)
            return make_item(pipeline, content, backend, warn, together=device == "cuda")
        from preshape.recipes.audio import reading, running

        return running.make_rows(
            pipeline, reading.read_source(pipeline, source, backend, warn), backend, warn
        )

    def _advising(self, message: str) -> Message:
        """A call has no options of its own, so advice says where each belongs."""
        owners = _OWNERS | {"accept_damaged": "ReadAudio"} if self.is_audio else _OWNERS
        return (message if isinstance(message, Message) else Message(message)).with_owners(owners)

    def _warn_about(self, source: Any) -> Warn:
        return naming(_name_of(source), lambda message: warn_caller(self._advising(message)))

    @contextlib.contextmanager
    def _serving(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FileError, ArgumentError) as error:
            raise _named(error, name, self._advising(error.message)) from error

    def transform(self, size: Any) -> Transform:
        """Say where the result lies on a picture.

        size: the picture's (height, width), once it is read and turned.

        Returns a `Transform`. Raises `ValueError` if the picture becomes several crops.
        """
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


def recipe_for_model(
    model: str | os.PathLike[str],
    backend: str | None,
    modality: str | None,
    truncate: bool,
    settings: Mapping[str, Any],
    prefer: Callable[[], str],
) -> Recipe:
    """`Recipe.from_model`. `prefer` gives the modality of a model that takes both, if none is given."""
    from preshape.recipes.models import steps_for

    with _naming(model):
        return Recipe(steps_for(model, backend, modality, switch(truncate, "truncate"), settings, prefer))


def load(
    source: Any,
    *,
    like: str | None = None,
    color: str | None = None,
    orient: bool | None = None,
    accept_damaged: bool = False,
) -> NDArray[Any]:
    """Read the array that `preshape resize` sees in a file.

    source: a path, or a file's bytes.
    like, color, orient, accept_damaged: as for `Read`.

    Returns HW, HWC, or NHWC for several frames. A palette picture gives its indices, unless `color` is given.
    """
    read = Read(like, color=color, orient=orient, accept_damaged=accept_damaged)
    # With `color`, the depth is what that framework's default resize takes.
    resizes = like and color and any((rule.like, rule.method) == (like, "area") for rule in RULES)
    pipeline = Pipeline([read, Resize(1, like=like)] if like and resizes else [read])
    warn = naming(_name_of(source), warn_caller)
    with _naming(source):
        content = read_source(pipeline, source, load_backend("numpy"), warn)
        if not isinstance(content, Picture):
            return np.asarray(run_to_array(Pipeline([read]), content, load_backend("numpy"), warn))
        frames = tuple(convert_frame(pipeline, frame, content, warn) for frame in content.frames)
        array = picture_to_array(replace(content, frames=frames), warn)
    return np.require(array[..., ::-1] if color == "bgr" else array, requirements=["C", "W"])


def _read(pipeline: Pipeline, source: Any, backend: Backend, warn: Warn) -> Content:
    path = _name_of(source) or _name_of(getattr(source, "filename", None))  # which a PIL image has
    return settled(pipeline, read_source(pipeline, source, backend, warn), path, backend)


def _name_of(source: Any) -> str | None:
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else None


def _named(error: Exception, name: str, message: Message) -> ArgumentError:
    kind = type(error) if isinstance(error, ArgumentError) else ArgumentError
    return kind(f"{name}: {message.template}")


@contextlib.contextmanager
def _naming(source: Any) -> Iterator[None]:
    """To a caller, a source that cannot be served is a bad argument."""
    try:
        yield
    except (FileError, ArgumentError) as error:
        raise _named(error, _name_of(source) or "the source", error.message) from error
