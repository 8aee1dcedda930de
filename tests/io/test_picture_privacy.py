"""What an output says of where a photo was taken, and with whose camera."""

import io
from xml.dom import minidom

import pytest
import tifffile
from PIL import Image, IptcImagePlugin, PngImagePlugin

from preshape.errors import Note
from preshape.io.picture import read_picture
from preshape.io.picture.writing import encode_picture
from tests.io.picture_makers import PROFILE, encoded, photo

FORMATS = {"jpg": "JPEG", "png": "PNG", "tif": "TIFF", "webp": "WEBP", "avif": "AVIF"}
RGB = Image.fromarray(photo(16, 16))
XMP = b"""<x:xmpmeta xmlns:x="x" xmlns:rdf="r" xmlns:exif="e" xmlns:aux="a" xmlns:dji="d" xmlns:ps="p">
<rdf:Description exif:GPSLatitude="SECRET" aux:SerialNumber = 'SECRET' dji:GpsLongtitude="SECRET"
  dji:LRFTargetLat="SECRET" aux:Lens="kept 50mm" aux:OwnerName="SECRET" ps:CopyrightOwnerName="kept Ltd">
 <exif:GPSLongitude>SECRET</exif:GPSLongitude><ps:City>SECRET</ps:City><exif:GPSAltitude/>
 <ps:LocationShown><rdf:Bag><rdf:li ps:City="SECRET" ps:Sublocation="SECRET"/></rdf:Bag></ps:LocationShown>
 <ps:rights><rdf:Alt><rdf:li>kept rights</rdf:li></rdf:Alt></ps:rights>
</rdf:Description></x:xmpmeta>"""
IPTC = b"".join(
    bytes([0x1C, 2, number, 0, len(text)]) + text
    for number, text in [(90, b"SECRET"), (116, b"kept credit"), (92, b"SECRET"), (188, b"SECRET")]
)
RESOURCE = b"8BIM\4\4\0\0" + len(IPTC).to_bytes(4) + IPTC


def exif_of(order=">"):
    exif = Image.Exif()
    exif.endian = order
    exif.update({271: "Maker", 33432: "Copyright", 50735: "SECRET", 34853: {1: "N", 27: b"SECRET"}})
    exif[34665] = {33434: 0.004, 37500: b"SECRET notes", 42032: "SECRET", 42033: "SECRET", 42037: "SECRET"}
    return exif.tobytes()


def written(data, extension, **options):
    told = []
    return encode_picture(f"out.{extension}", read_picture(data), warn=told.append, **options)[0], told


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("output", FORMATS)
def test_no_byte_of_a_position_a_serial_number_or_an_owner_is_left(source, output):
    data = encoded(RGB, FORMATS[source], exif=exif_of(), icc_profile=PROFILE)
    safe, told = written(data, output)
    image = Image.open(io.BytesIO(safe))
    exif = image.getexif()
    assert b"SECRET" not in safe
    assert (34853 in exif, exif[271], exif[33432]) == (False, "Maker", "Copyright")
    assert (exif.get_ifd(34665), image.info["icc_profile"]) == ({33434: 0.004}, PROFILE)
    assert [type(each) for each in told] == [Note]
    kept, told = written(data, output, metadata="all")
    assert (Image.open(io.BytesIO(kept)).getexif().get_ifd(34853)[1], told) == ("N", [])
    bare = written(data, output, metadata="none")[0]
    assert not any(text in bare for text in (b"SECRET", b"Maker", b"Copyright"))
    assert "icc_profile" not in Image.open(io.BytesIO(bare)).info


@pytest.mark.parametrize(("order", "header"), [("<", b"II"), (">", b"MM")])
def test_exif_keeps_its_byte_order_which_its_comments_follow(order, header):
    safe = written(encoded(RGB, "JPEG", exif=exif_of(order)), "jpg")[0]
    assert Image.open(io.BytesIO(safe)).info["exif"][6:8] == header


def test_exif_that_cannot_be_followed_is_not_passed_on():
    exif = exif_of().replace(b"\x88\x25\0\4\0\0\0\1\0\0", b"\x88\x25\0\4\0\0\0\1\x7f\0")
    assert exif != exif_of()
    assert b"SECRET" not in written(encoded(RGB, "JPEG", exif=exif), "jpg")[0]


@pytest.mark.parametrize("output", FORMATS)
def test_xmp_loses_only_its_private_fields(output):
    safe = written(encoded(RGB, "JPEG", xmp=XMP), output)[0]
    xmp = Image.open(io.BytesIO(safe)).info["xmp"]
    assert (b"SECRET" in safe, b"GPS" in xmp, xmp.count(b"kept")) == (False, False, 3)
    assert len(minidom.parseString(xmp).getElementsByTagName("rdf:li")) == 1


def test_iptc_loses_its_places_and_keeps_its_credit():
    body = b"Photoshop 3.0\0" + RESOURCE
    jpeg = encoded(RGB, "JPEG", extra=b"\xff\xed" + (len(body) + 2).to_bytes(2) + body)
    tifffile.imwrite(tiff := io.BytesIO(), photo(), extratags=[(33723, 7, len(IPTC), IPTC)])
    for data, extension in (jpeg, "jpg"), (tiff.getvalue(), "tif"):
        safe, kept = (written(data, extension, metadata=each)[0] for each in ("safe", "all"))
        assert IptcImagePlugin.getiptcinfo(Image.open(io.BytesIO(safe))) == {(2, 116): b"kept credit"}
        assert IPTC in kept


def test_the_text_that_imagemagick_makes_of_metadata():
    info = PngImagePlugin.PngInfo()
    for key, text in {"exif:GPSLatitude": "SECRET", "exif:BodySerialNumber": "SECRET", "Title": "A"}.items():
        info.add_text(key, text)
    for name, body in {"iptc": RESOURCE, "xmp": XMP}.items():
        info.add_text(f"Raw profile type {name}", f"\n{name}\n{len(body):8}\n{body.hex()}\n", zip=True)
    safe = written(encoded(RGB, "PNG", pnginfo=info), "png")[0]
    texts = Image.open(io.BytesIO(safe)).text
    assert set(texts) == {"Title", "Raw profile type iptc", "XML:com.adobe.xmp"}
    captions = bytes.fromhex(texts["Raw profile type iptc"].split()[2])
    assert (b"SECRET" in safe + captions, b"kept credit" in captions) == (False, True)


def test_a_photo_with_nothing_private_keeps_its_bytes_and_gets_no_note():
    exif = Image.Exif()
    exif.update({271: "Maker", 315: "Artist"})
    safe, told = written(encoded(RGB, "JPEG", exif=exif.tobytes(), xmp=b"<a b:c='d'/>"), "jpg")
    assert (exif.tobytes() in safe, b"<a b:c='d'/>" in safe, told) == (True, True, [])


def test_none_keeps_what_the_values_cannot_be_read_without():
    tags = [(42113, "s", 0, "7"), (274, "H", 1, 6), (33550, "d", 3, (1, 1, 0)), (315, "s", 0, "Artist")]
    tifffile.imwrite(source := io.BytesIO(), photo(), extratags=tags)
    picture = read_picture(source.getvalue(), orient=False)
    bare = encode_picture("out.tif", picture, metadata="none", warn=pytest.fail)[0]
    assert {tag[0] for tag in tags} & set(tifffile.TiffFile(io.BytesIO(bare)).pages[0].tags.keys()) == {
        274,
        42113,
    }
