import json
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preshape import stitch, tile

# Made-up origins look like slips.
pytestmark = pytest.mark.filterwarnings("ignore::preshape.PreshapeWarning")

EDGES = ["shift", "reflect", "symmetric", "constant"]
BLENDS = ["center", "mean", "hann"]


@st.composite
def grids(draw):
    source, size = ([draw(st.integers(1, most)) for _ in range(2)] for most in (14, 8))
    overlap = tuple(draw(st.integers(0, side - 1)) for side in size)
    return tuple(source), {"size": tuple(size), "overlap": overlap, "edge": draw(st.sampled_from(EDGES))}


def any_bits(shape, dtype):
    """Floats come with NaN, infinities and the largest values."""
    dtype, random = np.dtype(dtype), np.random.default_rng(shape)
    if dtype.kind == "b":
        return random.random(shape) > 0.5
    values = random.integers(0, 256, math.prod(shape) * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind == "f":
        values[::7], values[3::7] = -np.inf, np.finfo(dtype).max
    return values.reshape(shape)


def starts_by_loop(length, side, overlap, edge):
    starts = [0]
    while starts[-1] + side < length:
        start = starts[-1] + side - overlap
        starts.append(min(start, length - side) if edge == "shift" else start)
    return starts


def stitch_by_loop(tiles, origins, size, blend):
    result = np.zeros(size + tiles.shape[3:])
    height, width = tiles.shape[1:3]
    for y, x in np.ndindex(size):
        over = [
            (each[y - top, x - left], y - top + 0.5, x - left + 0.5)
            for each, (top, left) in zip(tiles, origins, strict=True)
            if top <= y < top + height and left <= x < left + width
        ]
        if blend == "center":
            result[y, x] = min(over, key=lambda hit: (hit[1] - height / 2) ** 2 + (hit[2] - width / 2) ** 2)[
                0
            ]
            continue
        weights = [
            (1 - math.cos(math.tau * down / height)) * (1 - math.cos(math.tau * across / width))
            for _, down, across in over
        ]
        result[y, x] = np.average([hit[0] for hit in over], 0, weights if blend == "hann" else None)
    return result


def test_sahis_recorded_grids():
    grids = json.loads((Path(__file__).parents[1] / "golden/sahi.json").read_text())["grids"]
    assert len(grids) == 8
    for source, size, overlap, expected in grids:
        tiles, origins = tile(np.zeros(source, bool), size, overlap=overlap)
        height, width = tiles.shape[1:]
        assert [[left, top, left + width, top + height] for top, left in origins.tolist()] == expected


@given(grids())
def test_tiles_are_slices_of_the_padded_picture(grid):
    source, options = grid
    picture, (height, width), edge = any_bits((*source, 2), "u2"), options["size"], options["edge"]
    tiles, origins = tile(picture, **options, pad_value=7)
    tops, lefts = map(starts_by_loop, source, options["size"], options["overlap"], [edge] * 2)
    assert origins.tolist() == [[top, left] for top in tops for left in lefts]
    if edge != "shift":
        fill = {"constant_values": 7} if edge == "constant" else {}
        picture = np.pad(picture, [(0, height), (0, width), (0, 0)], edge, **fill)
    expected = np.stack([picture[top : top + height, left : left + width] for top, left in origins])
    np.testing.assert_array_equal(tiles, expected, strict=True)


@pytest.mark.parametrize("blend", BLENDS)
@given(
    grid=grids(),
    dtype=st.sampled_from(["?", "u1", ">i2", "i8", "u8", "f2", "f4", "f8"]),
    axes=st.sampled_from([((), (), "hwc"), ((), (5,), "hwc"), ((2,), (3,), "hwc"), ((1, 3), (), "chw")]),
)
def test_cutting_and_stitching_gives_the_source_back(blend, grid, dtype, axes):
    (source, options), (before, after, layout) = grid, axes
    picture = any_bits((*before, *source, *after), dtype)
    tiles, origins = tile(picture, **options, layout=layout)
    np.testing.assert_array_equal(
        stitch(tiles, origins, source, blend=blend, layout=layout), picture, strict=True
    )


@pytest.mark.parametrize("blend", BLENDS)
@given(grid=grids(), shuffled=st.booleans())
def test_blends_against_plain_loops(blend, grid, shuffled):
    source, options = grid
    tiles, origins = tile(np.zeros((*source, 2)), **options)
    random = np.random.default_rng(source)
    if shuffled:  # and one more tile, off the grid
        origins = random.permutation([*origins, random.integers(1 - np.array(tiles.shape[1:3]), source)])
    results = random.integers(0, 256, (len(origins), *tiles.shape[1:]), np.uint8)
    expected = stitch_by_loop(results, origins, source, blend)
    found = stitch(iter(results.astype(float)), origins, source, blend=blend)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    np.testing.assert_array_equal(stitch(results, origins, source, blend=blend), np.rint(found))


@given(grid=grids(), factor=st.integers(2, 3))
def test_results_larger_or_smaller_by_a_whole_factor(grid, factor):
    source, options = grid
    picture = any_bits(source, "u1")
    tiles, origins = tile(picture, **options)
    large, large_tiles = (each.repeat(factor, -1).repeat(factor, -2) for each in (picture, tiles))
    np.testing.assert_array_equal(stitch(large_tiles, origins, source, tile_size=tiles.shape[1:]), large)
    found = stitch(tiles, origins * factor, large.shape, tile_size=large_tiles.shape[1:])
    np.testing.assert_array_equal(found, picture)


@pytest.mark.parametrize("edge", ["shift", "constant"])
def test_smaller_results_off_the_pixel_grid_leave_no_gap(edge):
    tiles, origins = tile(np.ones((21, 30)), 8, overlap=1, edge=edge)
    assert stitch(tiles[:, ::4, ::4] * 0 + 1, origins, (21, 30), tile_size=8).tolist() == [[1] * 8] * 6


@pytest.mark.parametrize("blend", BLENDS)
def test_memory_is_the_result_and_a_band(blend):
    origins = [(top, left) for top in range(0, 2000, 24) for left in (0, 100)]
    tracemalloc.start()
    try:
        result = stitch(
            (np.full((32, 200), top % 7, np.uint8) for top, _ in origins), origins, (2000, 300), blend=blend
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * result.nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size"),
        ({"size": (2, 2, 2)}, "size"),
        ({"overlap": 4}, "less than the tile's side of 4"),
        ({"overlap": 1.0}, "share of the side"),
        ({"overlap": -1}, "overlap"),
        ({"overlap": "20%"}, "overlap"),
        ({"edge": "wrap"}, "edge"),
        ({"edge": "constant", "pad_value": 256}, "uint8"),
        ({"image": np.zeros(5)}, "no rows and columns"),
        ({"image": np.zeros((0, 5))}, "no rows and columns"),
        ({"image": np.broadcast_to(0, (10**5, 10**5))}, "past the limit"),
        ({"size": 10**7, "edge": "reflect"}, "memory"),
    ],
)
def test_bad_arguments_of_tile(options, message):
    with pytest.raises(ValueError, match=message):
        tile(**{"image": np.zeros((6, 6), np.uint8), "size": 4, **options})


@pytest.mark.parametrize("blend", ["center", "mean"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (2, 5)}, "row 0, column 4"),
        ({"size": (3, 4)}, "row 2, column 0"),
        ({"origins": [(1, 0), (1, 2)]}, "row 0, column 0"),
        ({"origins": [(0, 0), (3, 0)], "size": (5, 2)}, "row 2, column 0"),
        ({"size": (4, 2)}, r"tile at \(0, 2\) lies outside"),
        ({"origins": [(0, 0), (0, 1.5)]}, "whole numbers"),
        ({"origins": []}, "origins"),
        ({"tiles": np.zeros((1, 2, 2))}, "2 origins, but 1 tiles"),
        ({"tiles": np.zeros((3, 2, 2))}, "more tiles"),
        ({"tiles": [np.zeros((2, 2)), np.zeros((2, 2), "f4")]}, "tile 1 is float32"),
        ({"tile_size": 3}, "whole factor$"),
        ({"tiles": np.zeros((2, 1, 2, 2)), "tile_size": 2}, 'fits `layout="chw"`'),
    ],
)
def test_bad_arguments_of_stitch(blend, options, message):
    with pytest.raises(ValueError, match=message):
        stitch(
            **{"tiles": np.zeros((2, 2, 2)), "origins": [(0, 0), (0, 2)], "size": (2, 4), **options},
            blend=blend,
        )
