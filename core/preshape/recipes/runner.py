"""What `Recipe` asks of its steps, whether they are for pictures or for audio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from preshape.backends import Array, Backend, load_backend
from preshape.io.picture import Picture
from preshape.ops.resizing import other_layout
from preshape.recipes.collating import Item, collate, make_item
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import Content, Listener, read_source
from preshape.recipes.running import run_to_array
from preshape.recipes.step import AudioStep, Step


class Runner(Protocol):
    def run(self, source: Any, device: str, listener: Listener) -> Array:
        """The result for one source."""

    def make_item(self, source: Any, device: str, listener: Listener) -> Any:
        """A source's share of the work on a batch. Several threads may call it at once."""

    def collate(self, items: Iterator[Any], count: int, backend: Backend) -> dict[str, Any]:
        """The batch, left on the device."""


def runner_for(steps: Sequence[Step]) -> Runner:
    if any(isinstance(step, AudioStep) for step in steps):
        from preshape.recipes.audio.pipeline import AudioPipeline
        from preshape.recipes.audio.running import AudioRunner

        return AudioRunner(AudioPipeline(steps))
    return PictureRunner(Pipeline(steps))


@dataclass(frozen=True)
class PictureRunner:
    pipeline: Pipeline

    def run(self, source: Any, device: str, listener: Listener) -> Array:
        return run_to_array(
            self.pipeline, self._read(source, device, listener), load_backend(device), listener
        )

    def make_item(self, source: Any, device: str, listener: Listener) -> Item:
        content = self._read(source, device, listener)
        return make_item(self.pipeline, content, load_backend(device), listener, together=device == "cuda")

    def collate(self, items: Iterator[Item], count: int, backend: Backend) -> dict[str, Any]:
        return collate(self.pipeline, items, count, backend)

    def _read(self, source: Any, device: str, listener: Listener) -> Content:
        content = read_source(self.pipeline, source, load_backend(device), listener)
        if not (isinstance(content, Picture) or self.pipeline.read.color) and other_layout(
            content.shape, "hwc"
        ):
            listener.warn(
                f"a source of shape {content.shape} looks like CHW, and a recipe takes its channels last"
            )
        return content
