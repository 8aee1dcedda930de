"""What a command reads and writes, and so what each output is called."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Formats:
    """Extensions are in lower case, without the dot."""

    reads: Collection[str]
    writes: Collection[str]
    default: str | None = None
    """The outputs' extension where none is named. None keeps each input's."""
    keeps: Collection[str] = ()
    """The extensions that are kept in spite of `default`."""
    folders: Collection[str] = ()
    """The formats for which an input becomes a folder, named after it."""
    prints: bool = False
    """Whether a JSON result is handed back where no output or format is named."""
    secondary: Collection[str] = ()
    """Those of `reads` that a walk ignores if they would share an output, or prove unsuitable."""
    substitutes: Mapping[str, str] = field(default_factory=dict)
    """The output's extension for an input's that cannot be written."""
    parts: str | None = None
    """A pattern. If given, an input's outputs are named as its job's, with a match after the stem."""
    manifest: str | None = None
    """The name of the manifest in the output folder, if one is always written."""
    subfolder: str = ""
    """The one of the output folder that takes the outputs, where other things lie beside them."""

    def rename(self, name: str, extension: str, chosen: str | None) -> str:
        """The output's name for an input's, which has `extension`. `chosen` is that of all outputs."""
        if (wanted := self.new_extension(extension, chosen)) is None:
            return name
        stem = name.rpartition(".")[0] if extension else name
        return stem if wanted in self.folders else f"{stem}.{wanted}"

    def new_extension(self, extension: str, chosen: str | None) -> str | None:
        """None where the output keeps the input's name as it is."""
        wanted = chosen or (extension if extension in self.keeps else self.default)
        return wanted or self.substitutes.get(extension)

    def whole_of(self, path: str) -> str:
        """The job's output after which a part of this name would be named."""
        return self._part_ending.sub("", path, 1) if self.parts else path

    @functools.cached_property
    def _part_ending(self) -> re.Pattern[str]:
        """It is asked of every file in the output folder, and `splitext` would take most of the time."""
        return re.compile(rf"(?:{self.parts})(?=(?:\.[^./]*)?$)")
