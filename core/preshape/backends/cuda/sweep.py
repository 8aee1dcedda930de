"""Both passes of a filter over one tile, with nothing written to global memory between them.

A tile is a strip of elements along the lines, and a band of outputs across them. Its block takes the source a
chunk of lines at a time. Each thread filters one element of all the chunk's lines into a ring of lines; then
each takes four elements of an output that the ring now completes. Taps are added in the order of `Pass`.

A source with aligned, dense rows is *staged*: the next chunk is copied to shared memory in the background.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda.arrays import Queue
from preshape.backends.cuda.filters import Arithmetic, Filter, Lines
from preshape.backends.cuda.memory import Allocation
from preshape.backends.cuda.sizes import THREADS, WIDE_SIZE
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import Kernel

SEGMENT = 128
"""Staged lines are interleaved in segments of so many bytes, which puts them a constant distance apart."""
MOST_SHARED = 48 * 1024
_NARROWEST_STRIP = 32
_DIRECT_CHUNK = 8
_SHARE_FOR_RINGS = 256


class Source(NamedTuple):
    address: int
    line_stride: int
    pixel_stride: int
    channel_stride: int
    channels: int
    """Of the result."""


class Target(NamedTuple):
    address: int
    line_stride: int
    pixel_stride: int
    channel_stride: int
    takes_quads: int
    """Whether its lines are dense, and aligned for four elements at once."""
    table: int
    """For a lookup: each channel's 256 results, and before them the int64 source channels, last first."""


class Ring(NamedTuple):
    strip: int
    """The elements of a tile's line: a power of two."""
    lines: int
    """A power of two."""
    size: int
    """In bytes."""
    scratch: int = 0
    """Global memory with a ring for each block, where shared memory cannot hold one."""


class Variant(NamedTuple):
    kind: Any
    """Of the source."""
    first: Arithmetic
    second: Arithmetic
    chunk: int
    """The lines that a thread filters at once."""
    staged: bool
    spills: bool
    """Whether the ring is in global memory."""
    looked_up: Any = None
    """The kind of the table's entries, if results are looked up."""


class _Chunk(NamedTuple):
    numbers: int
    """The address of its lines' numbers."""
    left: int
    """The tile's lines from its first on."""
    buffer: int


def ring_for(first: Arithmetic, span: int, chunk: int, strip: int) -> Ring:
    lines = 1 << (span + chunk - 2).bit_length()
    return Ring(strip, lines, max(strip * lines * np.dtype(first.result).itemsize, WIDE_SIZE))


def strips_for(elements: int) -> list[int]:
    """The strips to try for lines of so many elements, the best first."""
    widest = min(max(1 << (elements - 1).bit_length(), 4), THREADS)
    return [widest >> n for n in range(3) if n == 0 or widest >> n >= _NARROWEST_STRIP]


@functools.lru_cache(256)
def direct_ring(
    kind: Any,
    arithmetic: tuple[Arithmetic, Arithmetic],
    span: int,
    elements: int,
    looked_up: Any,
    spills: bool,
) -> tuple[Variant, Ring, int]:
    """The variant, ring and bytes of shared memory for a source that is not staged.

    With `spills`, the ring is in global memory even if it would fit.
    """
    for strip in strips_for(elements):
        if (ring := ring_for(arithmetic[0], span, _DIRECT_CHUNK, strip)).size <= MOST_SHARED and not spills:
            return Variant(kind, *arithmetic, _DIRECT_CHUNK, False, False, looked_up), ring, ring.size
    return Variant(kind, *arithmetic, _DIRECT_CHUNK, False, True, looked_up), ring, 0


def launch_sweep(
    queue: Queue, kernel: Kernel, tasks: int, ring: Ring, shared: int, arguments: tuple[Any, ...]
) -> None:
    """The kernel takes the ring, and then `arguments`."""
    if not shared:
        tasks = max(min(tasks, queue.gpu.memory // _SHARE_FOR_RINGS // ring.size), 1)
        scratch = Allocation(queue.gpu, tasks * ring.size, queue.stream)
        ring = ring._replace(scratch=scratch.start)
    shape = (tasks, max(ring.strip, _NARROWEST_STRIP), shared)
    queue.gpu.launch(kernel, shape, queue.stream, (ring, *arguments))


def _scheme(arithmetic: Arithmetic) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """How a tap is added to a total, and how a total becomes the pass's result."""
    scheme, real, scale_kind, result, scales, shifts_terms, reads_bits = arithmetic
    least, most = (int(np.iinfo(result).min), int(np.iinfo(result).max)) if scheme == "fixed" else (0, 0)
    widen = op.reinterpret if reads_bits else op.cast

    def add_product(total: Any, value: Any, weight: Any, tap: int, term_shift: int) -> Any:
        return total + op.multiply(widen(value, real), weight)

    def interpolate(total: Any, value: Any, weight: Any, tap: int, term_shift: int) -> Any:
        end = op.cast(value, real)
        return end if tap == 0 else total + op.multiply(end - total, weight)

    def add_fixed(total: Any, value: Any, weight: Any, tap: int, term_shift: int) -> Any:
        # A quad's elements past the strip's end hold anything, so these may wrap.
        term = op.shift_down(op.reinterpret(op.narrow(value) * weight, np.int32), term_shift * shifts_terms)
        return op.reinterpret(total + term, np.int32)

    def scaled(total: Any, shift: int, scale_bits: int) -> Any:
        scale = op.reinterpret(scale_bits, scale_kind)
        return op.cast(op.multiply(op.cast(total, scale_kind), scale), result)

    def unscaled(total: Any, shift: int, scale_bits: int) -> Any:
        return op.cast(op.cast(total, scale_kind), result)

    def shifted(total: Any, shift: int, scale_bits: int) -> Any:
        return min(max(op.shift_down(total, shift), op.narrow(least)), op.narrow(most))

    add = {"sum": add_product, "lerp": interpolate, "fixed": add_fixed}[scheme]
    return op.inlined(add), op.inlined(shifted if scheme == "fixed" else scaled if scales else unscaled)


def _first_pass(variant: Variant) -> Callable[..., None]:
    """Filters one element of each line of a chunk into the ring."""
    kind, real, middle, chunk = variant.kind, variant.first.total, variant.first.result, variant.chunk
    record_size, (add, finish) = 2 * np.dtype(real).itemsize, _scheme(variant.first)
    new_totals, new_starts = op.registers(chunk, real), op.registers(chunk, np.int64)
    write, place = (op.store, op.unchanged) if variant.spills else (op.store_shared, op.narrow)

    def staged_start(source: Source, lines: _Chunk, offset: int, line: int) -> Any:
        return line * SEGMENT

    def staged_tap(source: Source, lines: _Chunk, offset: int, index: int) -> Any:
        byte = op.narrow(offset + op.narrow(index * source.pixel_stride))
        return op.advance(op.narrow(lines.buffer + byte), byte & -SEGMENT, chunk - 1)

    def direct_start(source: Source, lines: _Chunk, offset: int, line: int) -> Any:
        number = op.load(lines.numbers + 4 * min(op.narrow(line), op.narrow(lines.left - 1)), np.int32)
        return source.address + offset + number * source.line_stride

    def direct_tap(source: Source, lines: _Chunk, offset: int, index: int) -> Any:
        return index * source.pixel_stride

    ways = (staged_start, staged_tap) if variant.staged else (direct_start, direct_tap)
    (start_of, tap_at), read = map(op.inlined, ways), op.load_shared if variant.staged else op.load

    @op.inlined
    def filter_chunk(
        first: Filter, source: Source, element: Any, lines: _Chunk, slot: int, pitch: int
    ) -> None:
        (record, count, offset), totals, starts = element, new_totals(), new_starts()
        for line in range(chunk):
            totals[line] = op.cast(op.narrow(first.bias), real)
            starts[line] = start_of(source, lines, offset, line)
        tap = op.narrow(0)
        while tap == 0 or tap < count:
            index, weight = op.load_two(record, real)
            address = tap_at(source, lines, offset, op.reinterpret(index, np.int32))
            for line in range(chunk):
                value = read(starts[line] + address, kind)
                totals[line] = add(totals[line], value, weight, tap, first.term_shift)
            tap, record = op.narrow(tap + 1), record + first.size * record_size
        for line in range(chunk):
            write(place(slot + line * pitch), finish(totals[line], first.shift, first.scale_bits), middle)

    return filter_chunk


def _writer(variant: Variant) -> Callable[..., None]:
    """Writes up to four neighbouring elements, of which the first is `element` counted from `pixel`."""
    looks_up = variant.looked_up is not None
    kind = variant.looked_up or variant.second.result
    size = np.dtype(kind).itemsize

    def look_up(table: int, channel: int, value: Any) -> Any:
        return op.load(table + (channel * 256 + op.narrow(value)) * size, kind)

    def leave(table: int, channel: int, value: Any) -> Any:
        return value

    final = op.inlined(look_up if looks_up else leave)

    @op.inlined
    def write(
        target: Target, line: int, pixel: int, element: int, channels: int, values: Any, room: int
    ) -> None:
        start = target.address + line * target.line_stride + pixel * target.pixel_stride
        if not looks_up and target.takes_quads and room >= 4:
            op.store_four(start + element * size, values[0], values[1], values[2], values[3], kind)
        else:
            ahead = op.divide(element, channels)
            channel, start = op.narrow(element - ahead * channels), start + ahead * target.pixel_stride
            for n in range(4):
                if n < room:
                    op.store(
                        start + channel * target.channel_stride, final(target.table, channel, values[n]), kind
                    )
                channel = op.narrow(channel + 1)
                if channel == channels:
                    channel, start = op.narrow(0), start + target.pixel_stride

    return write


def _stager(chunk: int) -> Callable[..., None]:
    @op.inlined
    def stage(source: Source, lines: _Chunk, low: int, high: int, thread: int, threads: int) -> None:
        """Start to copy bytes `low` to `high` of each line, counted from `source.address`."""
        turn = thread
        while turn < THREADS:
            op.keep_rolled()
            line = op.narrow(turn >> 3 & chunk - 1)
            if line < lines.left:
                start = source.address + op.load(lines.numbers + 4 * line, np.int32) * source.line_stride
                byte = op.narrow(op.divide(turn, op.narrow(8 * chunk)) * SEGMENT + (turn & 7) * WIDE_SIZE)
                to = op.narrow(lines.buffer + turn * WIDE_SIZE)
                while byte < high:
                    op.keep_rolled()
                    if byte >= low:
                        op.start_copy(to, op.advance(start, byte, 1))
                    byte = op.narrow(byte + THREADS * WIDE_SIZE // chunk)
                    to = op.narrow(to + THREADS * WIDE_SIZE)
            turn = op.narrow(turn + threads)

    return stage


def build_sweep(variant: Variant) -> Callable[..., None]:
    """The function that a kernel calls for each tile."""
    filter_chunk, write, stage = _first_pass(variant), _writer(variant), _stager(variant.chunk)
    add, finish = _scheme(variant.second)
    real, middle, chunk = variant.first.total, variant.first.result, variant.chunk
    record_size, middle_size = 2 * np.dtype(real).itemsize, np.dtype(middle).itemsize
    size, spills, staged = np.dtype(variant.kind).itemsize, variant.spills, variant.staged
    reorders = variant.looked_up is not None
    read, place = (op.load_four, op.unchanged) if spills else (op.load_four_shared, op.narrow)

    @op.inlined
    def chunk_at(lines: Lines, position: int, stop: int, buffer: int) -> _Chunk:
        return _Chunk(lines.needed + 4 * position, op.narrow(stop - position), buffer)

    @op.inlined
    def bytes_read(first: Filter, source: Source, pixel: int, last: int) -> tuple[int, int, int]:
        """For these outputs: the offset of a line's first segment, and from there the range to stage."""
        least = op.load(first.taps + record_size * pixel, np.int32)
        most = op.load(first.taps + record_size * ((first.width - 1) * first.size + last), np.int32)
        start = source.address + least * source.pixel_stride
        skipped = (start & -SEGMENT) - source.address
        high = op.narrow((most + 1) * source.pixel_stride - skipped)
        return skipped, op.narrow(start & SEGMENT - WIDE_SIZE), high

    @op.inlined
    def describe(first: Filter, source: Source, table: int, pixel: int, element: int, skipped: int) -> Any:
        """An element's first record, its number of taps, and its offset in a pixel."""
        ahead = op.divide(element, op.narrow(source.channels))
        channel = element - ahead * source.channels
        if reorders:
            channel = op.load(table - 8 - 8 * channel, np.int64)
        count = op.load(first.counts + 4 * (pixel + ahead), np.int32)
        return first.taps + record_size * (pixel + ahead), count, channel * source.channel_stride - skipped

    @op.inlined
    def filter_across(second: Filter, output: int, quad: int, base: int, mask: int, pitch: int) -> Any:
        record = op.advance(second.taps, output, second.width * record_size)
        a = b = c = d = op.cast(op.narrow(second.bias), real)
        tap, count = op.narrow(0), op.load(second.counts + 4 * output, np.int32)
        while tap == 0 or tap < count:
            position, weight = op.load_two(record, real)
            values = read(op.advance(quad, op.reinterpret(position, np.int32) - base & mask, pitch), middle)
            a = add(a, values[0], weight, tap, second.term_shift)
            b = add(b, values[1], weight, tap, second.term_shift)
            c = add(c, values[2], weight, tap, second.term_shift)
            d = add(d, values[3], weight, tap, second.term_shift)
            tap, record = op.narrow(tap + 1), record + record_size
        shift, scale = second.shift, second.scale_bits
        return (
            finish(a, shift, scale),
            finish(b, shift, scale),
            finish(c, shift, scale),
            finish(d, shift, scale),
        )

    @op.inlined
    def sweep(
        source: Source,
        target: Target,
        first: Filter,
        second: Filter,
        lines: Lines,
        ring: Ring,
        left: int,
        top: int,
        bottom: int,
        worker: tuple[int, int, int],
    ) -> None:
        """Outputs `top` to `bottom`, from element `left`. `worker` is (block, thread, threads)."""
        thread, threads, channels = op.narrow(worker[1]), op.narrow(worker[2]), op.narrow(source.channels)
        pixel = op.divide(left, source.channels)
        lead = op.narrow(left - pixel * channels)
        length = op.narrow(min(first.size * channels - left, ring.strip))
        slots = place(ring.scratch + worker[0] * ring.size if spills else op.shared_start())
        pitch, mask = op.narrow(ring.strip * middle_size), op.narrow(ring.lines - 1)
        base = op.load(second.taps + top * second.width * record_size, np.int32)
        stop = op.load(lines.stops + 4 * (bottom - 1), np.int32)

        skipped, buffer, low, high = 0, op.narrow(0), op.narrow(0), op.narrow(0)
        if staged:
            last = pixel + op.divide(op.narrow(lead + length - 1), channels)
            skipped, low, high = bytes_read(first, source, pixel, last)
            buffer = op.narrow(op.shared_start() + ring.size)
        window = Source(source.address + skipped, source[1], source[2], size, source.channels)
        if staged:
            stage(window, chunk_at(lines, base, stop, buffer), low, high, thread, threads)

        table, quad_bits = target.table, op.count_bits(op.cast((ring.strip >> 2) - 1, np.uint32))
        own = describe(first, source, table, pixel, op.narrow(lead + min(thread, length - 1)), skipped)
        position, done = base, op.narrow(top)
        while done < bottom:
            following = op.narrow(position + chunk)
            ready = min(op.load(lines.finished + 4 * min(following, stop), np.int32), op.narrow(bottom))
            if staged:
                op.finish_copies()
            op.barrier()
            element, described = thread, own
            while element < length:
                slot = place(slots + (position - base & mask) * pitch + element * middle_size)
                filter_chunk(first, window, described, chunk_at(lines, position, stop, buffer), slot, pitch)
                element = op.narrow(element + threads)
                if element < length:
                    described = describe(first, source, table, pixel, op.narrow(lead + element), skipped)
            op.barrier()
            if staged:
                stage(window, chunk_at(lines, following, stop, buffer), low, high, thread, threads)

            item = thread
            while item < op.narrow(ready - done << (quad_bits & 31)):
                output = op.narrow(done + op.shift_down(item, quad_bits))
                element = op.narrow(4 * item & ring.strip - 1)
                if element < length:
                    quad, room = place(slots + element * middle_size), op.narrow(length - element)
                    values = filter_across(second, output, quad, base, mask, pitch)
                    write(target, output, pixel, op.narrow(lead + element), channels, values, room)
                item = op.narrow(item + threads)
            position, done = following, max(ready, done)

    return sweep
