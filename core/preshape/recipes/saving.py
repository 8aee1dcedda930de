"""A recipe as JSON. Loading one only builds steps from a fixed list, so it runs no code."""

import dataclasses
import json
import reprlib
from collections.abc import Sequence
from typing import Any

from preshape.atomic import atomic_file
from preshape.errors import ArgumentError
from preshape.recipes.pipeline import PICTURE_STEPS
from preshape.recipes.step import Step

MARK, VERSION = "preshape_recipe", 1


def to_record(steps: Sequence[Step]) -> dict[str, Any]:
    return {MARK: VERSION, "steps": [{"step": type(step).__name__, **step.settings()} for step in steps]}


def save_steps(path: str, steps: Sequence[Step]) -> None:
    """A line for each step."""
    lines = ",\n".join(f"    {json.dumps(record)}" for record in to_record(steps)["steps"])
    with atomic_file(path) as file:
        file.write(f'{{\n  "{MARK}": {VERSION},\n  "steps": [\n{lines}\n  ]\n}}\n'.encode())


def with_whole_numbers(value: Any, depth: int = 6) -> Any:
    """JSON has one kind of number, and many programs write 256 as 256.0."""
    if isinstance(value, float):
        return int(value) if abs(value) < 2**53 and repr(value) != "-0.0" and value.is_integer() else value
    if depth and isinstance(value, dict):
        return {key: with_whole_numbers(each, depth - 1) for key, each in value.items()}
    if depth and isinstance(value, list | tuple):
        return [with_whole_numbers(each, depth - 1) for each in value]
    return value


def from_record(record: Any) -> list[Step]:
    record = with_whole_numbers(record)
    if not isinstance(record, dict) or MARK not in record:
        raise ArgumentError(f'is not a recipe, as it has no "{MARK}" key')
    if type(record[MARK]) is not int or record[MARK] != VERSION:
        raise ArgumentError(
            f'has "{MARK}" version {reprlib.repr(record[MARK])}, and this preshape reads version {VERSION}'
        )
    _refuse_unknown(record, (MARK, "steps"))
    if not isinstance(record.get("steps"), list):
        raise ArgumentError('needs a list under "steps"')
    return [_step(each, number) for number, each in enumerate(record["steps"], start=1)]


def _kinds() -> dict[str, type[Step]]:
    from preshape.recipes.audio.steps import AUDIO_STEPS  # which saving a picture's recipe need not load

    return {kind.__name__: kind for kind in (*PICTURE_STEPS, *AUDIO_STEPS)}


def _step(record: Any, number: int) -> Step:
    kinds, name = _kinds(), record.get("step") if isinstance(record, dict) else None
    if not isinstance(name, str) or name not in kinds:
        found = f"is {reprlib.repr(name)}" if name else 'has no "step" key'
        raise ArgumentError(f"step {number} {found}; the steps are {', '.join(kinds)}")
    fields = dataclasses.fields(kinds[name])
    try:
        _refuse_unknown(record, ("step", *(field.name for field in fields)))
        for field in fields:
            if field.default is dataclasses.MISSING and field.name not in record:
                raise ArgumentError(f'needs "{field.name}"')
        return kinds[name](**{key: value for key, value in record.items() if key != "step"})
    except ArgumentError as error:
        # Keys of the file are no flags of a command.
        raise ArgumentError(f"step {number}, {name}: {error.message.spelled(lambda name, _: name)}") from None


def _refuse_unknown(record: dict[str, Any], known: Sequence[str]) -> None:
    for key in record:
        if key not in known:
            raise ArgumentError(f"has the unknown key {reprlib.repr(key)}; the keys are {', '.join(known)}")
