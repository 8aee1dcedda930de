"""Every supported family beside its live processor, on fresh random sizes and settings."""

import numpy as np
import pytest
from PIL import Image
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

from preshape import PreshapeError, Recipe
from preshape.recipes.models.families import FAMILIES
from preshape.recipes.models.processors import call_keywords
from tests.oracle.model_cases import image, picture, write_model
from tests.parity import processors
from tests.parity.processors import BACKENDS, RESIZE_FLOATS, live_batch, plain_config, recipe_of

pytestmark = pytest.mark.filterwarnings("ignore")
each_backend = pytest.mark.parametrize(
    ("family", "backend"), BACKENDS, ids=lambda each: getattr(each, "name", each)
)
CASES = 40


def assert_same(found, expected, family, context):
    assert set(found) == set(expected), context
    for key, array in expected.items():
        assert (found[key].shape, found[key].dtype) == (array.shape, array.dtype), (key, context)
        tolerance = 1e-5 * np.abs(array).max() if family.name in RESIZE_FLOATS else 0
        assert np.abs(found[key].astype(float) - array).max() <= tolerance, (key, context)


@each_backend
def test_the_defaults(family, backend, tmp_path):
    config, sources = plain_config(family), [image(*np.random.default_rng().integers(100, 700, 2).tolist())]
    found = recipe_of(config, backend, tmp_path).batch(sources)
    assert_same(found, live_batch(family, backend, config, sources), family, sources[0].size)


@each_backend
def test_random_settings(family, backend, tmp_path):
    random, compared = np.random.default_rng(), 0
    for _ in range(CASES):
        config, settings = processors.random_case(family, random)
        sizes = random.integers(20, 160, (random.integers(1, 3), 2)).tolist()
        sources = [image(*size) for size in sizes]
        try:
            expected = live_batch(family, backend, config, sources, settings)
        except Exception:  # the processor itself cannot do this
            continue
        try:
            found = recipe_of(config, backend, tmp_path, settings).batch(sources, device="numpy")
        except PreshapeError as error:
            assert processors.is_refused_on_purpose(family, error), (config, settings, sizes)
            continue
        assert_same(found, expected, family, (config, settings, sizes))
        compared += 1
    assert compared >= CASES // 8


@pytest.mark.parametrize("backend", ["torchvision", "pil"])
@pytest.mark.parametrize("name", ["clip", "vit"])
def test_grey_palette_alpha_and_turned_sources(name, backend, tmp_path):
    (family,) = (each for each in FAMILIES if each.name == name)
    config = plain_config(family) | {"size": 40, "crop_size": 33}
    recipe, exif = recipe_of(config, backend, tmp_path), Image.Exif()
    exif[274] = 6
    keyed = image(50, 61, "P")
    keyed.info["transparency"] = 3
    grey = image(50, 61, "L")
    grey.info["transparency"] = 9
    images = [keyed, grey, *(image(50, 61, mode) for mode in ("RGB", "L", "P", "RGBA", "LA", "1", "CMYK"))]
    sources = []
    for number, each in enumerate(images):
        for extension in {"RGB": "jpg png webp", "L": "jpg png", "CMYK": "jpg", "P": "png gif"}.get(
            each.mode, "png"
        ).split():
            path = str(tmp_path / f"{number}.{extension}")
            each.save(path, exif=exif)
            sources += [path, *[Image.open(path)] * (name == "clip" or each.mode == "RGB")]
    if backend == "torchvision":  # its own decoder turns no WebP, and paints a GIF's background: see the docs
        sources = [each for each in sources if not str(each).endswith(("0.gif", ".webp"))]
    sources += [picture(50, 61, channels) for channels in ((1, 3, 4) if name == "clip" else (3,))]
    different = [
        source
        for source in sources
        if not np.array_equal(
            recipe(source), live_batch(family, backend, config, [source])["pixel_values"][0]
        )
    ]
    assert not different


@each_backend
def test_a_setting_is_one_that_the_call_takes(family, backend):
    assert call_keywords(family) <= set(processors.live_class(family, backend).valid_kwargs.__annotations__)


def test_the_model_types_are_those_of_transformers():
    for family in FAMILIES:
        name = f"{family.stem}ImageProcessor"
        live = {kind for kind, classes in IMAGE_PROCESSOR_MAPPING_NAMES.items() if name in classes.values()}
        assert live | {family.name} == set(family.model_types)


def test_timm(tmp_path):
    random = np.random.default_rng()
    for _ in range(300):
        config, source = processors.random_timm_config(random), image(*random.integers(20, 160, 2).tolist())
        recipe = recipe_of({"architecture": "resnet18", "pretrained_cfg": config}, None, tmp_path)
        assert np.array_equal(recipe(source), processors.live_timm(config, source)), (config, source.size)


def test_open_clip(tmp_path):
    random = np.random.default_rng()
    for mode in ("RGB", "RGB", "L", "P", "RGBA", "LA", "1", "CMYK") * 20:
        config, source = (
            processors.random_open_clip_config(random),
            image(*random.integers(20, 160, 2).tolist(), mode),
        )
        recipe = Recipe.from_model(write_model(tmp_path, open_clip_config=config))
        assert np.array_equal(recipe(source), processors.live_open_clip(config, source)), (config, source)


@pytest.mark.parametrize("name", ["yolo", "yolo-rect"])
def test_the_yolo_presets(name):
    random = np.random.default_rng()
    for height, width, down, across in [(420, 768, 416, 416), *random.integers(10, 900, (100, 4)).tolist()]:
        rgb = picture(height, width)
        for argument, size in ((across, across), (f"{across}x{down}", [down, across])):
            expected = processors.live_yolo(rgb[..., ::-1].copy(), size, name == "yolo-rect")
            assert np.array_equal(Recipe.from_model(f"{name}:{argument}")(rgb), expected), (
                height,
                width,
                size,
            )


def test_the_imagenet_preset():
    from torchvision.transforms._presets import ImageClassification

    for size in np.random.default_rng().integers(100, 900, (30, 2)).tolist():
        expected = ImageClassification(crop_size=224)(image(*size)).numpy()
        assert np.array_equal(Recipe.from_model("imagenet")(image(*size)), expected), size
