"""For a resumed run: whether an existing output has the shape that would be written."""

from collections.abc import Callable
from typing import Any

from preshape.batch.jobs import Job, Outcome
from preshape.errors import FileError, option
from preshape.io.array import open_arrays
from preshape.io.array.npz import suited_arrays
from preshape.io.audio import open_audio
from preshape.io.kinds import is_tiff, kind_of
from preshape.io.picture import picture_size

Shape = tuple[int, ...]


def record_output(job: Job, outcome: Outcome, **fields: Any) -> None:
    """The manifest's entry for a job with one output."""
    if outcome.entries is not None and job.output is not None:
        from preshape.io.manifest import Entry

        outcome.entries.append(Entry(output=job.output, index=None, **fields))


def require_arrays(job: Job, change: Callable[[Shape], Shape], least_rank: int) -> None:
    """The input holds arrays, whose shapes `change` maps to the output's."""
    assert job.output is not None
    if kind_of(job.input) not in ("array", "archive"):
        require_shape(job.output, change(shapes_of(job.input)[0]))
        return
    with open_arrays(job.input) as members:
        changed = {each.name for each in suited_arrays(members, least_rank)}
        expected = [change(each.shape) if each.name in changed else each.shape for each in members]
    if len(expected) == 1:
        require_shape(job.output, expected[0])
    elif (found := shapes_of(job.output)) != expected:
        raise disagreement(job.output, "shapes", found, expected)


def require_shape(output: str, shape: Shape, rate: int | None = None) -> None:
    """Audio has time last. Where the output is a picture, `shape` may be HW, HWC or NHWC."""
    kind = kind_of(output)
    if kind == "audio":
        with open_audio(output, lambda _: None) as stream:
            if stream.format.rate != rate:
                raise disagreement(output, "sample rate", stream.format.rate, rate)
            found = (*[stream.channels] * (stream.channels > 1), stream.true_length())
    elif kind == "picture" and not (is_tiff(output) and shapes_of(output) == [shape]):
        require_size(output, _size_of(shape))
        return
    else:
        found = shapes_of(output)[0]
    if found != shape:
        raise disagreement(output, "shape", found, shape)


def require_size(output: str, size: Shape) -> None:
    """The output is a picture, or an array that holds one."""
    found = (
        picture_size(output, orient=False) if kind_of(output) == "picture" else _size_of(shapes_of(output)[0])
    )
    if tuple(found) != size:
        raise disagreement(output, "height and width", found, size)


def shapes_of(path: str) -> list[Shape]:
    """Of the arrays in a `.npy`, a `.npz`, a TIFF or JSON."""
    match kind_of(path):
        case "JSON":
            from preshape.io.json_array import read_json_array

            return [read_json_array(path).shape]
        case "picture":
            from preshape.io.array.tiff import tiff_shape

            return [tiff_shape(path)]
    with open_arrays(path) as members:
        return [each.shape for each in members]


def _size_of(shape: Shape) -> Shape:
    return shape[1:3] if len(shape) == 4 else shape[:2]


def disagreement(output: str, what: str, found: object, expected: object) -> FileError:
    return FileError(
        f"its output {output} has {what} {found}, and these options give {expected}; "
        f"remove it, or run without {option('skip_existing')}"
    )
