"""OME-XML, corrected in place so that all it says of the microscope and the sample is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from preshape.errors import Warn
from preshape.io.picture.model import Frame
from preshape.io.picture.tiff.geo import ExtraTag
from preshape.io.picture.tiff.stacks import Stack, StackError, move_physical_size, placement_of, samples_of

_TYPES = {"float32": "float", "float64": "double"}
_PYRAMID = "openmicroscopy.org/PyramidResolution"


@dataclass(frozen=True)
class OmeStack(Stack):
    xml: str

    def describe(self, frames: Sequence[Frame], warn: Warn) -> tuple[str, list[ExtraTag]]:
        try:
            document = minidom.parseString(self.xml)
        except ExpatError as error:
            raise StackError("it is damaged") from error
        root = document.documentElement
        assert root is not None
        _detach_from_file(root)
        if not (images := _find(root, "Pixels")):
            raise StackError("it is kept in another file")
        for pixels in images:
            starts = [int(each.getAttribute("IFD") or 0) for each in _find(pixels, "TiffData")]
            self._correct(pixels, frames[min(starts, default=0)], warn)
        if _remove([*_find(root, "ROI"), *_find(root, "ROIRef")]):
            warn("OME's regions of interest were dropped, because they do not fit the new pixels")
        levels = [each for each in _find(root, "MapAnnotation") if each.getAttribute("Namespace") == _PYRAMID]
        names = {each.getAttribute("ID") for each in levels}
        _remove(
            [*levels, *(each for each in _find(root, "AnnotationRef") if each.getAttribute("ID") in names)]
        )
        return document.toxml("UTF-8").decode(), []

    def _correct(self, pixels: minidom.Element, frame: Frame, warn: Warn) -> None:
        old, placement = dict(pixels.attributes.items()), placement_of(frame)
        new = move_physical_size(old, placement)
        new["SizeY"], new["SizeX"] = frame.size
        name = frame.pixels.dtype.name
        if not (old.get("Type") == "bit" and frame.narrow_levels() is not None):
            new["Type"] = _TYPES.get(name, name)
        if new.get("Type") != old.get("Type"):
            new.pop("SignificantBits", None)
        channels, samples = _find(pixels, "Channel"), samples_of(frame)
        if channels and (stored := int(channels[0].getAttribute("SamplesPerPixel") or 1)) != samples:
            new["SizeC"] = int(old["SizeC"]) // stored * samples
            for channel in channels:
                channel.setAttribute("SamplesPerPixel", str(samples))
        if samples > 1:
            new["Interleaved"] = "false" if self.stays_planar(frame) else "true"
        if "BigEndian" in old:
            new["BigEndian"] = "false"
        for key in old:
            pixels.removeAttribute(key)
        for key, value in new.items():
            pixels.setAttribute(key, str(value))
        # OME does not say which point of the picture a position is, nor which way the stage's axes run.
        for plane in _find(pixels, "Plane") if placement.transposed or any(placement.offset) else ():
            for key in filter(plane.hasAttribute, ("PositionX", "PositionY")):
                warn("OME's stage positions were dropped, because they do not fit the new pixels")
                plane.removeAttribute(key)
        _remove(_find(pixels, "HashSHA1"))


def _detach_from_file(root: minidom.Element) -> None:
    """Remove the references to the source by its name and its UUID."""
    references = _find(root, "UUID")
    names = {each.firstChild.nodeValue if each.firstChild else None for each in references}
    if len(names | set(filter(None, [root.getAttribute("UUID")]))) > 1:
        raise StackError("it describes a set of several files")
    _remove(references)
    if root.hasAttribute("UUID"):
        root.removeAttribute("UUID")


def _find(parent: minidom.Element, name: str) -> list[minidom.Element]:
    return list(parent.getElementsByTagNameNS("*", name))


def _remove(elements: list[minidom.Element]) -> bool:
    for element in elements:
        if element.parentNode:
            element.parentNode.removeChild(element)
    return bool(elements)
