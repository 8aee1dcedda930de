"""Each command as a function, from files to files.

Sizes are (height, width). A call prints nothing, and returns a `Report`. What is wrong with a call raises
`PreshapeError` before any work. If an input fails, the rest are done, and then a `PreshapeError` with
`.report` is raised. These parameters are shared; all but the first two are a function's `options`.

inputs: a path, or an iterable of paths, of files or of folders to walk.
output: a folder, a file for one input, or an open binary file.
format: the outputs' extension.
device: "auto", "cpu", "numpy" or "cuda".
jobs: how many files are worked on at once. The default is the usable cores.
skip_existing: skip the inputs whose outputs the folder's record shows to be current.
overwrite: replace files that were not made from the same input. An input is never replaced.
no_record: keep no record in the output folder.
manifest: a file to say where each output lies on its source.
files_from: a file that lists inputs.
dry_run: find the inputs and name their outputs, but write nothing.
scheduler: the address of a Dask scheduler.
strict: count any warning as a failure of the call.
check: with False, failures are only reported, and not raised.
on_start: called with the number of inputs, and of those that need no work, when the work begins.
on_result: called with each input's `Result`.
keep_results: with False, the report's `results` stays empty, which saves memory on millions of files.
spawn: with True, workers may be new Python processes where none can be forked, as on macOS and Windows. The
    script then needs a `__main__` guard. Without it, such runs use threads.

`resize`, `pad` and `tile` also take a dataset: a data.yaml as the input, or these keywords.

labels: a COCO file, or a folder of YOLO, Pascal VOC or labelme files.
masks: a folder of masks, named as the pictures are.
mask_fill: the value of a mask's constant border.
min_visible, task, keypoints: as for `remap`.
preview: a picture to draw the first outputs on, with their labels and masks.
"""

import importlib
from typing import TYPE_CHECKING

from preshape.atomic import abandon_writes as abandon_writes
from preshape.errors import Message as Message
from preshape.loading import loading

# Each module is imported when one of its names is first used: start-up is most of a small run.
_HOMES = {
    "Report": "run",
    "Result": "run",
    "compare": "files.comparing",
    "decode": "files.decoding",
    "frame": "files.framing",
    "identify": "files.identifying",
    "info": "files.environment",
    "mel": "files.mel_features",
    "nms": "files.suppressing",
    "pad": "files.padding",
    "prepare": "files.preparing",
    "remap": "files.remapping",
    "resize": "files.resizing",
    "stitch": "files.stitching",
    "tile": "files.tiling",
}

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from preshape.files.comparing import compare as compare
    from preshape.files.decoding import decode as decode
    from preshape.files.environment import info as info
    from preshape.files.framing import frame as frame
    from preshape.files.identifying import identify as identify
    from preshape.files.mel_features import mel as mel
    from preshape.files.padding import pad as pad
    from preshape.files.preparing import prepare as prepare
    from preshape.files.remapping import remap as remap
    from preshape.files.resizing import resize as resize
    from preshape.files.stitching import stitch as stitch
    from preshape.files.suppressing import nms as nms
    from preshape.files.tiling import tile as tile
    from preshape.run import Report as Report
    from preshape.run import Result as Result
else:
    __all__ = ["Message", "abandon_writes", *_HOMES]

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'preshape.files' has no attribute {name!r}")
        with loading:
            value = globals()[name] = getattr(importlib.import_module(f"preshape.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
