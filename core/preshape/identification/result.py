"""A candidate that `identify` ran, and how close it came."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from preshape.recipes.recipe import Recipe
from preshape.recipes.saving import to_record

EXACT, WITHIN_ROUNDING, NO_MATCH = VERDICTS = ("exact", "within rounding", "no match")


@dataclass(frozen=True, kw_only=True)
class Identification:
    """One filter's best recipe, as `identify` returns it. It is true unless its verdict is "no match".

    like, method, coords, antialias: the filter, in the keywords of `resize`.
    max_error, rms_error: on the original's scale, after undoing any swap or scaling.
    same_jpeg: whether the recipe's output, compressed as the result was, has exactly the result's values.
    bgr: whether red and blue are swapped.
    normalisation: the name of the scaling, if there is one.
    recipe_flags: for `preshape resize`, where it can do all that `recipe` does.
    call: the framework's own resize.
    verdict: of `recipe`: "exact", "within rounding" or "no match".
    recipe: all the steps that were found.
    recipe_error: the largest difference between `recipe(original)` and the result, on the result's scale.
    models: the presets and transformers classes whose default is this recipe.
    evidence: the layout, geometry, colour, scaling and filter in words; None for what was not established.
    notes: what else was noticed.
    differs: given a model, the keys of `evidence` in which the result is not shown to follow its recipe.
    expected: given a model, its own steps, in the words of `evidence`.
    """

    like: str
    method: str
    coords: str
    antialias: bool
    max_error: float
    rms_error: float
    same_jpeg: bool
    bgr: bool
    normalisation: str | None
    recipe_flags: list[str] | None
    call: str
    verdict: str
    recipe: Recipe
    recipe_error: float
    models: tuple[str, ...] = ()
    evidence: dict[str, str | None]
    notes: tuple[str, ...] = ()
    differs: list[str] | None = None
    expected: dict[str, str | None] | None = None

    @property
    def exact(self) -> bool:
        return self.verdict == EXACT

    @property
    def flags(self) -> list[str] | None:
        """For `preshape resize`, if they give the whole result."""
        return self.recipe_flags if self else None

    @property
    def rank(self) -> tuple[Any, ...]:
        """The best has the least."""
        closeness = (self.max_error, self.rms_error) if self else (self.rms_error, self.max_error)
        verdict = VERDICTS.index(self.verdict)
        # Of rules that tie, the likelier: BGR comes from OpenCV, whose default is its area at half size.
        is_opencv = self.like == "opencv"
        unlikely = self.bgr and not is_opencv, is_opencv and self.method == "area"
        return verdict, not self.same_jpeg, *closeness, not self.recipe_flags, not self.models, *unlikely

    def as_dict(self) -> dict[str, Any]:
        """For JSON: the recipe as it is saved, and None for an error that has no size."""
        record = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name in ("recipe_flags", *(("differs", "expected") if self.differs is None else ())):
            del record[name]
        sizeless = {key: None for key, value in record.items() if value == math.inf}
        return (
            record
            | sizeless
            | {"exact": self.exact, "flags": self.flags, "recipe": to_record(self.recipe.steps)}
        )

    def __bool__(self) -> bool:
        return self.verdict != NO_MATCH
