"""`python -m benchmarks.gpu`: cuda beside a plain copy, torch and torchvision, with data on the GPU."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import preshape
from benchmarks.boxes import scene
from benchmarks.measure import check

_BATCH = (64, 1080, 1920, 3)
_SIZES = [(224, 224), (416, 740), (540, 960)]
_PADDINGS = [(0, 0), (16, 16), (15, 17), (0, 0)]
_CALLS, _ROUNDS = 20, 7


class Result(NamedTuple):
    case: str
    seconds: float
    beside: str
    ratio: float
    target: float


def seconds_of(run: Callable[[], object], calls: int = _CALLS) -> float:
    """The median wall time of a call in an unbroken series, Python's share included."""
    import torch

    times = []
    for _ in range(_ROUNDS + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def pictures(dtype: str) -> Iterator[Result]:
    """The bytes moved are the result and the source rows that it depends on: nearest skips the others."""
    import torch

    batch = torch.randint(0, 256, _BATCH, dtype=torch.uint8, device="cuda").to(getattr(torch, dtype))
    host, copy = batch.cpu().numpy(), torch.empty_like(batch)
    copy_rate = 2 * host.nbytes / seconds_of(lambda: copy.copy_(batch))
    print(f"A {dtype} copy moves {copy_rate / 1e9:,.0f} GB/s.")
    cases = [("pad", partial(preshape.mirror_pad, paddings=_PADDINGS), 1.0, None)]
    for size in _SIZES:
        for method, share in (("area", 1.0), ("nearest", size[0] / _BATCH[1])):
            operation = partial(preshape.resize, size=size, method=method)
            cases.append(
                (f"{method} to {size[0]}x{size[1]}", operation, share, size if method == "area" else None)
            )

    for name, operation, share_read, area_size in cases:
        case, run = f"{name}, {dtype}", partial(operation, batch, device="cuda")
        expected = operation(host, device="cpu")
        check(np.array_equal(run().copy_to_host(), expected), case)
        seconds = seconds_of(run)
        rate = (host.nbytes * share_read + expected.nbytes) / seconds
        yield Result(case, seconds, "a copy's byte rate", rate / copy_rate, 0.5)
        if area_size:
            # torch's area takes only floats. It gets them ready-made, in the faster of its two layouts.
            floats = batch.permute(0, 3, 1, 2).float()
            theirs = min(
                seconds_of(partial(torch.nn.functional.interpolate, each, area_size, mode="area"), 3)
                for each in (floats, floats.contiguous())
            )
            yield Result(case, seconds, "torch's area", theirs / seconds, 1)


def boxes() -> Iterator[Result]:
    import torch
    import torchvision

    for count, target in ((10_000, 1), (100_000, 2)):
        case, host = f"NMS of {count:,} boxes", scene(count)
        tensors = [torch.from_numpy(each).cuda() for each in host]
        run = partial(preshape.nms, *tensors, like="torch", device="cuda")
        # Not against torchvision's CUDA kernel, which may fuse products.
        check(np.array_equal(run().copy_to_host(), preshape.nms(*host, like="torch")), case)
        seconds, theirs = seconds_of(run), seconds_of(partial(torchvision.ops.nms, *tensors, 0.5), 3)
        yield Result(case, seconds, "torchvision", theirs / seconds, target)


def main() -> None:
    try:
        from preshape.backends.cuda import describe
    except preshape.PreshapeError as error:
        sys.exit(str(error))
    print(describe())
    results = [*pictures("uint8"), *pictures("float32"), *boxes()]
    print("\n| Case | ms | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    for case, seconds, beside, ratio, target in results:
        met = "yes" if ratio >= target else "no"
        print(f"| {case} | {seconds * 1e3:.3f} | {beside} | {ratio:.2f} | {target} | {met} |")


if __name__ == "__main__":
    main()
