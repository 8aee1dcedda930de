"""Every listed processor beside the live `AutoProcessor`: what the model gets, not what its parts make."""

import itertools

import numpy as np
import pytest

from preshape import PreshapeError, Recipe
from preshape.recipes.models.auto_processors import AUTO_PROCESSORS, NO_PROCESSOR
from preshape.recipes.models.extractors import EXTRACTORS
from preshape.recipes.models.families import FAMILIES
from tests.oracle.model_cases import image, write_model
from tests.oracle.speech import assert_same_batch, clips_of
from tests.parity import processors
from tests.parity.auto_processors import (
    AUDIO_CASES,
    PICTURE_CASES,
    audio_cases,
    live_pictures,
    live_processor,
    model_types_of,
    picture_cases,
)
from tests.parity.test_models import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")


def name_of(each):
    return getattr(each, "name", None) or getattr(each, "stem", each)


@pytest.mark.parametrize(("auto", "family"), PICTURE_CASES, ids=name_of)
def test_pictures(auto, family, tmp_path):
    compared = 0
    cases = picture_cases(auto, family, np.random.default_rng(), 100, tmp_path)
    for case, expected in itertools.islice(cases, 10):
        sources = [image(*size, case["mode"]) for size in case["sizes"]]
        try:
            recipe = Recipe.from_model(tmp_path, backend=case["backend"], **case["settings"])
            found = recipe.batch(sources, device="numpy")
        except PreshapeError as error:
            assert processors.is_refused_on_purpose(family, error), case
            continue
        assert_same(found, expected, family, case)
        compared += 1
    assert compared >= 2


@pytest.mark.parametrize(("auto", "extractor"), AUDIO_CASES, ids=name_of)
def test_audio(auto, extractor, tmp_path):
    for case, expected in audio_cases(auto, extractor, np.random.default_rng(), tmp_path):
        recipe = Recipe.from_model(tmp_path, modality="audio", **case["settings"])
        assert_same_batch(recipe.batch(clips_of(case)), expected, case)


def test_every_processor_is_run_or_refused():
    run = {auto.name for auto, _ in (*PICTURE_CASES, *AUDIO_CASES)}
    assert run == {auto.name for auto in AUTO_PROCESSORS if not auto.refusal}


def test_every_listed_model_has_a_listed_processor():
    from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES

    listed = [kind for family in FAMILIES for kind in family.model_types]
    listed += [kind for extractor in EXTRACTORS for kind in extractor.model_types.split()]
    names = {PROCESSOR_MAPPING_NAMES[kind] for kind in listed if kind in PROCESSOR_MAPPING_NAMES}
    assert names <= {auto.name for auto in AUTO_PROCESSORS}
    for auto in AUTO_PROCESSORS:
        if auto._replace(name="", model_types="") != NO_PROCESSOR:
            assert set(auto.model_types.split()) == set(model_types_of(auto.name))


@pytest.mark.parametrize("where", ["processor_config", "preprocessor_config", "tokenizer_config", "config"])
def test_each_place_that_can_name_the_processor(where, tmp_path):
    configs = {
        "preprocessor_config": {"image_processor_type": "GotOcr2ImageProcessor", "size": 20},
        "config": {"model_type": "got_ocr2"},
    }
    write_model(
        tmp_path, **configs | {where: configs.get(where, {}) | {"processor_class": "InternVLProcessor"}}
    )
    expected = live_pictures(live_processor(tmp_path, "InternVLProcessor"), [image(30, 50)])
    assert len(expected["pixel_values"]) > 1
    assert_same(Recipe.from_model(tmp_path).batch([image(30, 50)]), expected, FAMILIES[0], where)
