"""Telling damage within a JPEG's coded pixels from the harmless faults that cameras and programs leave.

A strict decoder stops at its first complaint, whichever kind it is. So it is given a copy with the harmless
faults put right, and any complaint about that copy is damage.
"""

import itertools
import re

import simplejpeg

from preshape.io.picture.jpeg.segments import (
    ADOBE,
    BASELINE,
    COMMENT,
    END,
    END_MARKER,
    EXTENDED,
    FRAME_HEADERS,
    HUFFMAN_TABLES,
    JFIF,
    LOSSLESS,
    SCAN,
    START_MARKER,
    segment,
    segments,
)

_SEQUENTIAL = (BASELINE, EXTENDED)
_ALL_COEFFICIENTS = bytes([0, 63, 0])
_HOLE = bytes(256)
_ZEROS = re.compile(re.escape(_HOLE) + rb"\0*")
_SECTOR = 512
_UNKNOWN_SAMPLING = "subsampling"


def is_damaged(data: bytes) -> bool | None:
    """Whether the pixels are, or None if it cannot be told. A lost end marker alone is not damage."""
    copy, frame_header, kind, scan_start = [START_MARKER], b"", 0, 0
    for marker, start, end in segments(data):
        if scan_start:
            copy.append(data[scan_start : start - (2 if marker == END else 4)])
        body, scan_start = data[start:end], end if marker == SCAN else 0
        if marker in FRAME_HEADERS:
            kind, frame_header = marker, body
            body = body if kind == LOSSLESS else b"\x08" + body[1:]  # 12 bits are coded like 8
        elif marker == SCAN and kind in _SEQUENTIAL:
            body = body[:-3] + _ALL_COEFFICIENTS
        if marker == ADOBE or not (JFIF <= marker <= COMMENT or marker == END):
            copy.append(segment(marker, body))
    if scan_start:
        copy.append(data[scan_start:])
    if kind == LOSSLESS or frame_header[5:6] not in (b"\1", b"\3", b"\4"):  # beyond the strict decoder
        return None
    whole = b"".join(copy).rstrip(b"\xff")
    colors = "CMYK" if frame_header[5] == 4 else "GRAY"
    # Zeros may pad the last scan, whose own last byte may be zero too. But those that have wiped out the end
    # marker, or its first half, are no pixels.
    is_wiped = data.endswith((b"\0\0", bytes([0, END]))) and lacks_end_marker(data)
    unpadded = (whole.removesuffix(bytes([END])) if is_wiped else whole).rstrip(b"\0")
    most_kept = unpadded.endswith(b"\xff") if is_wiped else 2  # a coded 0xFF is followed by a zero
    endings = [whole] * (not is_wiped) + [whole[: len(unpadded) + kept] for kept in range(most_kept + 1)]
    for ending in dict.fromkeys(endings):
        try:
            simplejpeg.decode_jpeg(ending + END_MARKER, colors, min_height=1, min_width=1)
        except ValueError as error:
            if _UNKNOWN_SAMPLING in str(error):
                return has_hole(unpadded + END_MARKER) or None
        else:
            return has_hole(ending + END_MARKER)
    return True


def has_hole(data: bytes, start: int = 0) -> bool:
    """Whether a run of zeros lies in the coded pixels, which a decoder may take for pixels and go on."""
    if data.find(_HOLE, start) < 0:
        return False
    scan_start, flat = 0, True
    for marker, first, end in segments(data):
        if scan_start and not flat and data.find(_HOLE, scan_start, first) >= 0:
            return True
        scan_start = end if marker == SCAN else 0
        if marker in FRAME_HEADERS and marker not in _SEQUENTIAL:
            return _has_progressive_hole(data)
        while marker == HUFFMAN_TABLES and first + 17 < min(end, len(data)):
            if data[first] == 0x10:  # where the code of all zeros ends a block, zeros are a flat area
                flat = data[first + 17] == 0
            first += 17 + sum(data[first + 1 : first + 17])
    return False


def _has_progressive_hole(data: bytes) -> bool:
    """A regular pattern can be coded as zeros too, so only a scan's one run of whole sectors counts."""
    is_whole = has_all_scans(data)
    for (marker, _, end), (_, following, _) in itertools.pairwise(segments(data)):
        runs = _ZEROS.findall(data, end, following) if marker == SCAN else []
        # Flat areas are zeros in the scans of the first coefficient.
        if len(runs) == 1 and data[end - 3] and len(runs[0]) >= _SECTOR and len(runs[0]) % _SECTOR < 4:
            return True
        if runs and not is_whole:  # it has wiped out the start of the next scan
            return True
    return False


def lacks_end_marker(data: bytes) -> bool:
    return all(marker != END for marker, _, _ in segments(data))


def has_all_scans(data: bytes) -> bool:
    """Whether the scans bring the last bit of every coefficient of every channel."""
    missing: set[tuple[int, int]] = set()
    progressive = False
    for marker, start, end in segments(data):
        body = data[start:end]
        if marker in FRAME_HEADERS:
            progressive = marker & 3 == 2
            missing = {(channel, number) for channel in body[6::3] for number in range(64)}
        elif marker == SCAN and len(body) > 3:
            first, last, shifts = body[-3:] if progressive else _ALL_COEFFICIENTS
            if not shifts & 15:
                missing -= {
                    (channel, number) for channel in body[1:-3:2] for number in range(first, last + 1)
                }
    return not missing
