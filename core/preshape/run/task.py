"""What a command is made of: an `Operation`, which is called with a `Task` for each `Job` of a run."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from preshape.atomic import write_file
from preshape.errors import FileError
from preshape.paths import STANDARD_OUTPUT
from preshape.run.device import DeviceChoice
from preshape.run.results import Result
from preshape.transform import Transform

if TYPE_CHECKING:
    from preshape.run.record import Output
    from preshape.run.stack import Rows

_MOST_UNWRITTEN_BYTES = 1 << 16
_DTYPE_NAMES: dict[np.dtype[Any], str] = {}
"""NumPy spells a name out in Python each time, which takes as long as resizing a thumbnail."""


class Job(NamedTuple):
    input: str
    output: str
    """`-` for a JSON result that is handed back. Tiles are named after it, and clips lie in it."""
    name: str = ""
    """The input's path below the walked folder; for a named file, its name."""
    optional: bool = False
    """Whether it is ignored, rather than failed, if it proves unsuitable."""
    sources: tuple[str, ...] = ()
    """The files that the outputs are made from, if not just `input`."""
    sidecars: tuple[str, ...] = ()
    """Files beside the input that say more about it, such as a world file. They count as sources."""
    origin: str = ""
    """The path by which the record knows the input, if not `input`. No file need have it."""
    data: Any = None
    """What the operation needs for this job alone. Its `repr` counts among the options."""

    row: int = 0
    owned: Mapping[str, "Output"] = {}
    superseded: tuple[str, ...] = ()
    """The run fills these in: its place in a stack, this input's recorded outputs, and which of those
    are removed unless they are made again."""


class Precedent(NamedTuple):
    """What a job's result said, but for its paths, and its lines. Both hold for every job like it."""

    facts: dict[str, Any]
    lines: list[dict[str, Any]]


Shortcut = Callable[[bytes], tuple[bytes, Precedent] | None]
"""From an input's bytes to its only output's. None, or any error, leaves the job to the operation."""


def give_up(message: str) -> NoReturn:
    """The `Warn` of a shortcut."""
    raise FileError(message)


class Task:
    """A job in progress. Its outputs, written through `preshape.atomic`, appear together at the end."""

    __slots__ = (
        "_device",
        "data",
        "input",
        "lines",
        "name",
        "output",
        "result",
        "rows",
        "sidecars",
        "sources",
        "unwritten",
        "wanted",
        "warn",
    )

    def __init__(self, job: Job, result: Result, device: DeviceChoice, rows: "Rows | None" = None) -> None:
        self.input, self.output, self.name, self.data = job.input, job.output, job.name, job.data
        self.sources, self.sidecars = job.sources or (job.input,), job.sidecars
        self.result, self.warn, self._device = result, result.warn, device
        self.rows = rows
        """Takes the arrays in place of `output`, where the run makes a stack."""
        self.lines: list[dict[str, Any]] = []
        self.unwritten: bytes | None = None
        """A small `output`, which the run writes along with others."""
        self.wanted: Callable[[list[dict[str, Any]]], list[bool]] | None = None
        """If set, it says by their lines which of a picture's tiles are to be written."""

    @property
    def threads(self) -> int:
        """How many it may start, where one source is many pieces of work."""
        return self._device.threads

    def select_device(self, numpy_seconds: float = 0) -> str:
        """For work on which `numpy` would lose about this much time to `cpu`."""
        self.result.device = self._device.pick(numpy_seconds)
        return self.result.device

    def describe(
        self,
        kind: str | None = None,
        transform: Transform | None = None,
        *,
        output: str | None = None,
        **keys: Any,
    ) -> None:
        """Add a line to the manifest. Keys that are None are left out."""
        line: dict[str, Any] = {} if output is None else {"output": output}
        if transform:
            line["source_size"], line["size"] = transform.source_size[::-1], transform.output_size[::-1]
            line["scale"], line["offset"] = transform.scale, transform.offset
            keys["window"] = transform.window
        keys["kind"] = kind
        self.lines.append(line | {key: value for key, value in keys.items() if value is not None})

    def wrote(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], arrays: dict[str, Any] | None = None
    ) -> None:
        self.result.shape = shape
        self.result.dtype = _DTYPE_NAMES.get(dtype) or _DTYPE_NAMES.setdefault(dtype, dtype.name)
        if arrays:
            self.result.arrays = arrays

    def as_precedent(self) -> Precedent:
        """Of a task that has ended without a warning or a note."""
        own = vars(Result(self.input, self.output))
        facts = {key: value for key, value in vars(self.result).items() if key not in own}
        return Precedent(facts, [line.copy() for line in self.lines])

    def write(self, output: str, data: bytes) -> None:
        if output == STANDARD_OUTPUT:
            self.result.text = data
        elif output == self.output and len(data) <= _MOST_UNWRITTEN_BYTES:
            self.unwritten = data
        else:
            write_file(output, data)


class Operation(abc.ABC):
    """One command's way from a source to its outputs: a frozen dataclass, which several threads may call.

    Its fields are the options that affect the result. Give any other field `compare=False`.
    """

    command: ClassVar[str]

    @abc.abstractmethod
    def __call__(self, task: Task) -> None: ...

    def shortcut_for(self, job: Job) -> Shortcut | None:
        return None

    def options(self) -> dict[str, Any]:
        """Without the defaults, so that a new option does not outdate every recorded output."""
        fields = (each for each in dataclasses.fields(self) if each.compare)  # type: ignore[arg-type]
        return {each.name: value for each in fields if (value := getattr(self, each.name)) != each.default}
