"""Pascal VOC and labelme through `remap`: each is written back as itself."""

import base64
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from tests.cli.manifests import line, save, texts_in, tiles, write_manifest

HALVED = line("a.jpg", "a.png", (200, 100), (100, 100), (0.5, 0.5), (0, 25))
TILES = tiles("a.jpg", (200, 100), (100, 100), [(0, 0), (100, 0)])


def box(*sides, tag="bndbox", names="xmin ymin xmax ymax"):
    inside = "".join(f"<{name}>{side}</{name}>" for name, side in zip(names.split(), sides, strict=True))
    return f"<{tag}>{inside}</{tag}>"


def voc(*objects, name="a.jpg", path="C:\\a.jpg", size=(200, 100)):
    listed = "".join(f"\n\t<object><name>k\xf6ttbulle &amp; co</name>{each}</object>" for each in objects)
    return (
        f'<annotation verified="yes">\n\t<filename>{name}</filename>\n\t<path>{path}</path>'
        "\n\t<!-- note -->\n\t"
        f"<size><width>{size[0]}</width><height>{size[1]}</height><depth>3</depth></size>"
        f"{listed}\n</annotation>\n"
    )


@pytest.fixture
def remap(cli):
    def remap(source="labels", output="new", *flags):
        result = cli("remap", source, "-o", output, "--manifest", "m.jsonl", *flags)
        assert (result.code, "warning" in result.err) == (0, False), result.err
        return texts_in(output)

    return remap


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: f'<?xml version="1.0" encoding="ISO-8859-1"?>\n{text}'.encode("latin-1"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f'\n<?xml version="1.0"?>\n{text}'.replace("<xmin>20<", "<xmin>\n 20 <"),
    ],
)
def test_voc_keeps_its_other_fields(remap, saved):
    write_manifest(HALVED)
    part = "<difficult>1</difficult><part><name>head</name>{}</part>"
    save(
        "labels/a.xml", saved(voc(box(20, 10, 61, 30) + part.format(box(20, 10, 30, 20)), box(1.5, 0, 9, 8)))
    )
    objects = box(10, 30, 31, 40) + part.format(box(10, 30, 15, 35)), box(0.75, 25.0, 4.5, 29.0)
    assert remap() == {"a.xml": voc(*objects, name="a.png", path="../out/a.png", size=(100, 100))}


def test_voc_goes_to_tiles_and_back(remap):
    write_manifest(*TILES)
    part = f"<part>{box(80, 10, 90, 20)}</part>"
    polygon = box(110, 10, 150, 10, 110, 50, tag="polygon", names="x1 y1 x2 y2 x3 y3")
    save(
        "labels/a.xml",
        voc(f"<truncated>0</truncated>{box(80, 10, 120, 30)}{part}", box(110, 10, 150, 50) + polygon),
    )
    cut, moved = "<truncated>1</truncated>", polygon.replace("110", "10").replace("150", "50")
    assert remap() == {
        f"a_{x}_0.xml": voc(*objects, name=f"a_{x}_0.png", path=f"../out/a_{x}_0.png", size=(100, 100))
        for x, objects in (
            (0, [cut + box(80, 10, 100, 30) + part]),
            (100, [cut + box(0, 10, 20, 30), box(10, 10, 50, 50) + moved]),
        )
    }
    objects = cut + box(80, 10, 100, 30) + part, cut + box(100, 10, 120, 30), box(110, 10, 150, 50) + polygon
    assert remap("new", "whole", "--back") == {"a.xml": voc(*objects, path="../in/a.jpg")}


def test_voc_rotated_boxes_keep_their_angle(remap):
    write_manifest(HALVED)
    rotation = "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>"
    rotated = box(100, 50, 40, 20, 0.5, tag="robndbox", names="cx cy w h angle")
    save("labels/a.xml", voc(rotated, box(80, 40, 120, 60) + rotation))
    first, second = ElementTree.fromstring(remap()["a.xml"]).iter("object")
    assert [float(each.text) for each in first.find("robndbox")] == [50, 50, 20, 10, 0.5]
    assert [each.text for each in (*second.find("bndbox"), second.find(".//value"))] == [
        "40",
        "45",
        "60",
        "55",
        "30.0",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + voc(box(1, 1, 5, 5)).replace("co<", "&e;<"), "entity"),
        (
            '<!DOCTYPE a [<!ENTITY e SYSTEM "m.jsonl">]>' + voc(box(1, 1, 5, 5)).replace("co<", "&e;<"),
            "entity",
        ),
        (voc(box(1, 1, 5, 5))[:-9], "is not valid XML"),
        (voc(box(1, 1, 5, 5), box(1, "1,5", 5, 5)), 'object 1 ("k\xf6ttbulle & co") has "1,5" in <ymin>'),
        (voc(""), "has no <bndbox>"),
        (voc(box(1, 1, 5, 5), size=(640, 480)), "the size 640x480"),
    ],
)
def test_bad_voc_is_refused(cli, text, message):
    write_manifest(HALVED)
    save("labels/a.xml", text)
    result = cli("remap", "labels", "-o", "new", "--manifest", "m.jsonl")
    assert (result.code, message in result.err, texts_in("new")) == (1, True, {}), result.err


def labelme(*shapes, name="..\\a.jpg", size=(200, 100), data="AAAA"):
    listed = [
        {"label": "猫", "points": points, "group_id": 3, "shape_type": kind} | dict(more)
        for kind, points, *more in shapes
    ]
    picture = {"imagePath": name, "imageData": data, "imageHeight": size[1], "imageWidth": size[0]}
    return {"version": "5.4.1", "flags": {"night": True}, "shapes": listed} | picture


def test_labelme_shapes_of_every_type(remap):
    write_manifest(HALVED)
    shapes = [
        ("polygon", [[20, 10], [60, 10], [20, 30]]),
        ("rectangle", [[20, 10], [60, 30]]),
        ("rectangle", [[20, 10], [60, 10], [60, 30], [20, 30]]),
        ("circle", [[40, 40], [50, 40]]),
        ("line", [[20, 10], [20, 30]]),
        ("linestrip", [[20, 10], [60, 10], [20, 30]]),
        ("point", [[20, 10]]),
        ("points", [[20, 10], [60, 30]]),
        ("oriented_rectangle", [[30, 10], [50, 30], [40, 40], [20, 20]]),
    ]
    save("labels/a.json", labelme(*shapes))
    halved = [(kind, [[x / 2, y / 2 + 25] for x, y in points]) for kind, points in shapes]
    assert json.loads(remap()["a.json"]) == labelme(*halved, name="../out/a.png", size=(100, 100), data=None)


def test_labelme_shapes_are_cut_and_a_stretched_circle_becomes_a_polygon(remap):
    write_manifest(*TILES)
    pixels = np.triu(np.ones((6, 8), np.uint8))
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
    mask = "mask", [[96, 10], [103, 15]], ("mask", base64.b64encode(png.getvalue()).decode())
    zigzag = "linestrip", [[90, 0], [110, 20], [90, 40]]
    save("labels/a.json", labelme(zigzag, ("point", [[150, 5]]), mask))
    left, right = (json.loads(text)["shapes"] for _, text in sorted(remap().items()))
    assert [each["points"] for each in left] == [
        [[90, 0], [100, 10]],
        [[100, 30], [90, 40]],
        [[96, 10], [99, 13]],
    ]
    assert [each["points"] for each in right] == [[[0, 10], [10, 20], [0, 30]], [[50, 5]], [[0, 10], [3, 15]]]
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(right[2]["mask"]))), pixels[:, 4:])

    write_manifest(line("a.jpg", "a.png", (200, 100), (100, 100), (0.5, 1)))
    save("labels/a.json", labelme(("circle", [[40, 40], [50, 40]])))
    (shape,) = json.loads(remap("labels", "stretched")["a.json"])["shapes"]
    radii = np.hypot(*((np.array(shape["points"]) - (20, 40)) / (5, 10)).T)
    assert (shape["shape_type"], radii) == ("polygon", pytest.approx(1))


def test_a_renamed_file_is_found_by_the_name_inside_it_which_names_no_output(remap):
    write_manifest(HALVED)
    save("labels/x.json", labelme(("point", [[20, 10]]), name="../../elsewhere/a.jpg"))
    save("labels/y.xml", voc(box(20, 10, 60, 30), name="../../a.jpg"))
    assert sorted(remap()) == ["x.json", "y.xml"]


def test_an_unknown_labelme_shape_is_named(cli):
    write_manifest(HALVED)
    save("a.json", labelme(("point", [[1, 1]]), ("cuboid", [[1, 1]] * 8)))
    result = cli("remap", "a.json", "--manifest", "m.jsonl")
    assert (result.code, 'shape 1 ("猫") cannot be moved: a "cuboid"' in result.err) == (1, True)
