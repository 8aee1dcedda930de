"""Shows the keywords in a message, such as `pad_end=True`, as the running command's flags."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)|(?<!\w)"(?:[^"\\]|\\.)*"(?!\w)"""
_KEYWORD = r"(?<![^ (])`(?P<name>\w+)(?:=(?P<value>[^`]*))?`(?![^ ,;:.)])"

_flags: dict[str, str] = {}
_typed: list[str] = []


def learn(parameters: Iterable[Any], values: Mapping[str, object]) -> None:
    """Take the options of the command that is about to run, and the values that it was given.

    A keyword is the name of a parameter of the command's function, or of a flag.
    """
    _flags.clear()
    for parameter in parameters:
        if flags := [each for each in (*parameter.opts, *parameter.secondary_opts) if each.startswith("-")]:
            _flags.update({each.lstrip("-").replace("-", "_"): each for each in flags})
            _flags[parameter.name] = min(parameter.opts, key=len)
    lists = (value if isinstance(value, list | tuple) else [value] for value in values.values())
    _typed[:] = [each for texts in lists for each in texts if isinstance(each, str) and "`" in each]


def as_flags(message: str, *paths: str | None) -> str:
    """The user's text stays as it is: quotations, the command line's values, and the names in `paths`."""
    if "`" not in message:
        return message
    texts = (*_typed, *(os.path.splitext(path)[0] for path in paths if path))
    names = [re.escape(name) for text in texts for name in text.split(os.sep) if "`" in name]
    return re.sub("|".join([*names, _QUOTED, _KEYWORD]), _as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if value == "False" and (flag := _flags.get(f"no_{name}")):
        return flag
    if name not in _flags or value == "False":
        return match[0]
    return _flags[name] if value in (None, "True") else "{} {}".format(_flags[name], value.strip('"'))
