"""Recipes that release 0.1.0 saved give the values that it gave. Never write these files again."""

import json
import warnings
from pathlib import Path

import pytest

from preshape import Recipe
from tests.oracle.model_cases import assert_summaries, image
from tests.oracle.speech import speech

FOLDER = Path(__file__).with_name("released")
ANSWERS = [json.loads(line) for line in (FOLDER / "answers.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda each: each["name"])
def test_a_saved_recipe_keeps_its_values_and_its_text(answer, device, tmp_path):
    path = FOLDER / f"{answer['name']}.json"
    recipe = Recipe.from_model(path)
    sources = [speech(9000, 500), speech(20000, 7000)] if recipe.is_audio else [image(61, 90), image(75, 48)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_summaries(recipe.batch(sources, device=device), answer["keys"], path)
    assert ["was cut" in str(each.message) for each in caught] == [True] * (answer["name"] == "whisper")
    recipe.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == path.read_text()
