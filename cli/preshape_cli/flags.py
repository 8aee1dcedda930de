"""Shows the options in a message as the running command's flags."""

import json
from collections.abc import Iterable
from typing import Any

from preshape import files

_flags: dict[str, str] = {}


def learn(parameters: Iterable[Any]) -> None:
    """Take the options of the command that is about to run. An option has a parameter's name, or a flag's."""
    _flags.clear()
    for parameter in parameters:
        if flags := [each for each in (*parameter.opts, *parameter.secondary_opts) if each.startswith("-")]:
            _flags.update({each.lstrip("-").replace("-", "_"): each for each in flags})
            _flags[parameter.name] = min(parameter.opts, key=len)


def as_flags(message: str) -> str:
    """Advice that needs a flag which this command lacks is left out."""
    return message.spelled(_as_flag) if isinstance(message, files.Message) else message


def _as_flag(name: str, value: str | None) -> str | None:
    flag = _flags.get(f"no_{name}" if value == "False" else name)
    if flag is None or value in (None, "True", "False"):
        return flag
    return " ".join([flag, json.loads(value) if value.startswith('"') else value])
