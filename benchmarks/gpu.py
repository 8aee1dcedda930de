"""`python -m benchmarks.gpu [SECTION...]`: cuda beside a plain copy, torch, torchvision and the CPU."""

import filecmp
import io
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import preshape
from benchmarks import datasets
from benchmarks.boxes import scene
from benchmarks.measure import check
from benchmarks.process import PRESHAPE, SCRIPT, race_commands

_FULL_HD, _VGA, _PHOTOS = (64, 1080, 1920), (256, 480, 640), (8, 3024, 4032)
_SIZES = [(224, 224), (416, 740), (540, 960)]
_PADDINGS = [(0, 0), (16, 16), (15, 17), (0, 0)]
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PHOTOGRAPH = Path(__file__).parents[1] / "samples" / "astronaut.jpg"
_CALLS, _ROUNDS = 20, 7


class Filter(NamedTuple):
    batch: tuple[int, int, int]
    size: tuple[int, int]
    dtype: str
    like: str
    method: str
    antialias: bool | None = None
    layout: str = "hwc"

    @property
    def name(self) -> str:
        count, height, width = self.batch
        return (
            f"{count} of {width}x{height} to {self.size[1]}x{self.size[0]}, {self.like} {self.method}"
            f"{' antialiased' * bool(self.antialias)}, {self.dtype}{', planes' * (self.layout == 'chw')}"
        )

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("size", "like", "method", "antialias", "layout")}

    def theirs(self, floats: Any) -> Any:
        """The same filter in torch. It has no Lanczos, for which its bicubic, a narrower filter, stands."""
        import torch

        mode = "bicubic" if self.method == "lanczos" else self.method
        antialias = bool(self.antialias) or self.like == "pillow"
        return torch.nn.functional.interpolate(floats, self.size, mode=mode, antialias=antialias)


FILTERS = [
    *(Filter(_FULL_HD, size, dtype, "tf", "area") for dtype in ("uint8", "float32") for size in _SIZES),
    Filter(_FULL_HD, (360, 640), "uint8", "opencv", "bilinear"),
    Filter(_FULL_HD, (224, 224), "float32", "tf", "bilinear"),
    Filter(_VGA, (224, 224), "uint8", "pillow", "bicubic"),
    Filter(_VGA, (224, 224), "uint8", "pillow", "lanczos"),
    Filter(_VGA, (224, 224), "uint8", "torch", "bilinear", True),
    Filter(_VGA, (224, 224), "uint8", "opencv", "bilinear"),
    Filter(_VGA, (224, 224), "float32", "tf", "bilinear"),
    Filter(_VGA, (224, 224), "float32", "pillow", "bicubic"),
    Filter(_VGA, (224, 224), "float32", "tf", "bicubic", True),
    Filter(_VGA, (224, 224), "float32", "torch", "bilinear", True, "chw"),
    Filter(_PHOTOS, (224, 224), "uint8", "pillow", "bicubic"),
    Filter(_PHOTOS, (224, 224), "uint8", "tf", "area"),
    Filter(_PHOTOS, (224, 224), "float32", "torch", "bilinear", True),
    Filter((256, 375, 500), (299, 299), "uint8", "pillow", "bicubic"),
    Filter((64, 1280, 720), (224, 224), "uint8", "pillow", "bicubic"),
    Filter((64, 224, 224), (640, 640), "uint8", "opencv", "bilinear"),
    Filter((64, 224, 224), (640, 640), "float32", "torch", "bilinear", False, "chw"),
]


class Result(NamedTuple):
    case: str
    seconds: float
    beside: str
    ratio: float
    target: float | None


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


def noise(shape: tuple[int, ...], dtype: str = "uint8") -> Any:
    import torch

    return torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda").to(getattr(torch, dtype))


def checked(case: str, operation: Callable[..., Any], batch: Any) -> tuple[Callable[[], Any], int]:
    """The call on the GPU and its result's bytes, once the first and last pictures equal the CPU's."""
    run = partial(operation, batch, device="cuda")
    found = run().copy_to_host()
    check(np.array_equal(found[[0, -1]], operation(batch[[0, -1]].cpu().numpy(), device="cpu")), case)
    return run, found.nbytes


def copy_rate() -> float:
    batch = noise((*_FULL_HD, 3))
    return 2 * batch.nbytes / seconds_of(partial(batch.clone().copy_, batch))


def moves(rate: float) -> Iterator[Result]:
    """The bytes moved are the result and the source rows that it depends on: nearest skips the others."""
    cases = [("pad", partial(preshape.mirror_pad, paddings=_PADDINGS), 1.0)]
    for height, width in _SIZES:
        nearest = partial(preshape.resize, size=(height, width), method="nearest")
        cases.append((f"nearest to {width}x{height}", nearest, height / _FULL_HD[1]))
    for dtype in ("uint8", "float32"):
        batch = noise((*_FULL_HD, 3), dtype)
        for name, operation, share_read in cases:
            case = f"64 of 1920x1080, {name}, {dtype}"
            run, written = checked(case, operation, batch)
            seconds = seconds_of(run)
            yield Result(
                case, seconds, "a copy's rate", (batch.nbytes * share_read + written) / seconds / rate, None
            )


def filters(rate: float) -> Iterator[Result]:
    for each in FILTERS:
        batch = noise((*each.batch, 3), each.dtype)
        # torch gets its floats ready-made, in the faster of its two layouts.
        floats = batch.permute(0, 3, 1, 2).float()
        theirs = min(seconds_of(partial(each.theirs, form), 3) for form in (floats, floats.contiguous()))
        batch = batch.permute(0, 3, 1, 2).contiguous() if each.layout == "chw" else batch
        run, written = checked(each.name, partial(preshape.resize, **each.options), batch)
        seconds = seconds_of(run)
        yield Result(each.name, seconds, "torch", theirs / seconds, 1.2)
        if (each.batch, each.dtype, each.method) == (_FULL_HD, "uint8", "area"):
            yield Result(each.name, seconds, "a copy's rate", (batch.nbytes + written) / seconds / rate, 0.6)


def small_calls() -> Iterator[Result]:
    for like, method in (("tf", "area"), ("tf", "nearest"), ("pillow", "bicubic")):
        case = f"One 640x480 to 224x224, {like} {method}"
        operation = partial(preshape.resize, size=(224, 224), like=like, method=method)
        seconds = seconds_of(checked(case, operation, noise((1, 480, 640, 3)))[0], 200)
        yield Result(case, seconds, "30 µs", 30e-6 / seconds, 1)


def mixed_sizes(count: int, seed: int = 0) -> list[Any]:
    """CHW, as torchvision decodes them, with the sides of pictures from the web."""
    return [
        noise((3, *sides)) for sides in np.random.default_rng(seed).integers(300, 801, (count, 2)).tolist()
    ]


def imagenet() -> Any:
    resize = preshape.Resize(
        256, fit="outside", rounding="down", method="bilinear", like="torch", antialias=True
    )
    return preshape.Recipe(
        [resize, preshape.Crop(224), preshape.Normalize(_MEAN, _STD), preshape.Layout("chw")]
    )


def batches() -> Iterator[Result]:
    import torch
    from torchvision.transforms import v2

    recipe, geometry = imagenet(), [v2.Resize(256), v2.CenterCrop(224)]
    scaling = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(_MEAN, _STD)]
    whole, cut, scale = map(v2.Compose, (geometry + scaling, geometry, scaling))

    def each_whole(pictures: list[Any]) -> Any:
        return torch.stack([whole(each) for each in pictures])

    def scaled_together(pictures: list[Any]) -> Any:
        return scale(torch.stack([cut(each) for each in pictures]))

    for count in (32, 256):
        case, pictures = f"{count} of mixed sizes to a normalised 224x224", mixed_sizes(count)
        sources = [each.permute(1, 2, 0) for each in pictures]
        run = partial(recipe.batch, sources, device="cuda")
        found = torch.from_dlpack(run()["pixel_values"])
        expected = recipe.batch([each.cpu().numpy() for each in sources])["pixel_values"]
        check(np.array_equal(found.cpu().numpy(), expected), case)
        # On a GPU torchvision filters in floats, so its bytes differ by a level or two from its own CPU's.
        check((found - each_whole(pictures)).abs().max() < 3 / 255 / min(_STD), case)
        seconds = seconds_of(run, 5)
        theirs = min(seconds_of(partial(way, pictures), 1) for way in (each_whole, scaled_together))
        yield Result(case, seconds, "torchvision v2", theirs / seconds, 5)

    unseen = iter(
        [[each.permute(1, 2, 0) for each in mixed_sizes(count, seed)] for seed in range(1, _ROUNDS + 2)]
    )
    seconds = seconds_of(lambda: recipe.batch(next(unseen), device="cuda"), 1)
    yield Result("The same, every size new", seconds, "torchvision v2", theirs / seconds, None)


def files() -> Iterator[Result]:
    """From JPEGs in memory, on all cores."""
    import torch
    from PIL import Image

    recipe, photograph, sources = imagenet(), Image.open(_PHOTOGRAPH), []
    for size in np.random.default_rng(0).integers(300, 801, (256, 2)).tolist():
        photograph.resize(size).save(file := io.BytesIO(), "JPEG", quality=90)
        sources.append(file.getvalue())

    case = "256 JPEGs of mixed sizes to the same"
    runs = [partial(_batch_on, device, recipe, sources) for device in ("cuda", "cpu")]
    check(torch.equal(*(run() for run in runs)), case)
    seconds, theirs = (seconds_of(run, 1) for run in runs)
    yield Result(case, seconds, "`cpu`, then a copy", theirs / seconds, None)


def patches() -> Iterator[Result]:
    """As Qwen2-VL takes them, from host arrays."""
    import torch

    resize = preshape.Resize((1092, 1932), method="bicubic", like="torch", antialias=True)
    scaling = [preshape.Normalize(_MEAN, _STD), preshape.Layout("chw")]
    recipe = preshape.Recipe([resize, *scaling, preshape.Patches(14, merge=2, repeat=2)])
    case, sources = "8 of 1920x1080 to patches", list(noise((8, 1080, 1920, 3)).cpu().numpy())
    runs = [partial(_batch_on, device, recipe, sources) for device in ("cuda", "cpu")]
    check(torch.equal(*(run() for run in runs)), case)
    seconds, theirs = (seconds_of(run, 1) for run in runs)
    yield Result(case, seconds, "`cpu`, then a copy", theirs / seconds, None)


def _batch_on(device: str, recipe: Any, sources: list[Any]) -> Any:
    import torch

    return torch.from_dlpack(recipe.batch(sources, device=device)["pixel_values"]).cuda()


def folders() -> Iterator[Result]:
    """Whole commands on all cores, with each device beside pools of Pillow and OpenCV processes."""
    resizing = (("resize", "--size", 224), ("pillow_pool", "opencv_pool"), (224,), "")
    stacking = (("prepare", "--model", "imagenet", "--stack"), ("pillow_stack", "opencv_stack"), (), ".npy")
    for count, size, job, (words, scripts, extra, suffix) in [
        (20_000, (640, 480), "to 224x224", resizing),
        (400, (4032, 3024), "to 224x224", resizing),
        (8_000, (640, 480), "to an ImageNet stack", stacking),
    ]:
        with tempfile.TemporaryDirectory() as name:
            root, source = Path(name), Path(name, "photos")
            datasets.photographs(source, count, size)
            commands = {each: (*PRESHAPE, *words, source, "--device", each, "-o") for each in ("cpu", "cuda")}
            commands |= {each: (*SCRIPT, each, source, *extra) for each in scripts}
            times = race_commands(job, commands, root, suffix, rounds=2).seconds
            for output in [".npy"] if suffix else ["/000000.jpg", f"/{count - 1:06}.jpg"]:
                check(filecmp.cmp(root / f"cpu{output}", root / f"cuda{output}", shallow=False), job)
        for device, script in itertools.product(("cpu", "cuda"), scripts):
            case = f"{count:,} JPEGs of {size[0]}x{size[1]} {job}, on `{device}`"
            yield Result(case, times[device], script.replace("_", " "), times[script] / times[device], None)


def boxes() -> Iterator[Result]:
    import torch
    import torchvision

    for count in (1_000, 10_000, 100_000, 1_000_000):
        case, host = f"NMS of {count:,} boxes", scene(count)
        tensors = [torch.from_numpy(each).cuda() for each in host]
        run = partial(preshape.nms, *tensors, like="torch", device="cuda")
        # Not against torchvision's CUDA kernel, which may fuse products.
        check(np.array_equal(run().copy_to_host(), preshape.nms(*host, like="torch")), case)
        seconds = seconds_of(run, 3 if count > 10_000 else _CALLS)
        if count > 100_000:  # torchvision would need a mask of 125 GB
            yield Result(case, seconds, "25 ms", 25e-3 / seconds, 1)
        else:
            theirs = seconds_of(partial(torchvision.ops.nms, *tensors, 0.5), 1 if count > 10_000 else _CALLS)
            yield Result(case, seconds, "torchvision", theirs / seconds, 1)


def main() -> None:
    try:
        from preshape.backends.cuda import describe

        name = describe()
    except preshape.PreshapeError as error:
        sys.exit(str(error))
    rate = copy_rate()
    print(f"{name}. A copy moves {rate / 1e9:,.0f} GB/s.")
    print("\n| Case | ms | Beside | Ratio | Target | Met |\n|---|--:|---|--:|--:|---|")
    sections = [batches(), files(), patches(), small_calls(), boxes(), filters(rate), moves(rate), folders()]
    for section in [each for each in sections if each.__name__ in sys.argv[1:]] or sections:
        for case, seconds, beside, ratio, target in section:
            verdict = " | " if target is None else f"{target} | {'yes' if ratio >= target else 'no'}"
            print(f"| {case} | {seconds * 1e3:.3f} | {beside} | {ratio:.2f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
