"""Find the pictures of a dataset, and the label file and the mask of each."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from preshape.errors import ArgumentError, PreshapeError, ignore, option, option_file
from preshape.io.detections.reading import open_document
from preshape.io.picture import READ_EXTENSIONS
from preshape.io.yolo import Kind, other_format, read_rows
from preshape.labels.remapping.counts import counted
from preshape.labels.remapping.files import EXTENSIONS, Format, format_of, holds_labels, read_picture_file
from preshape.labels.remapping.pictures import NameIndex
from preshape.labels.splits import IMAGES, companion_stem, listed_pictures
from preshape.paths import extension_of
from preshape.run import Job, Run

MASK_EXTENSIONS = (*READ_EXTENSIONS, "npy")


@dataclass(frozen=True)
class Source:
    """A job, as a `NameIndex` finds it."""

    name: str
    path: str
    number: int


def index_of(jobs: Sequence[Job]) -> NameIndex[Source]:
    here = os.getcwd()
    paths = (os.path.normpath(os.path.join(here, job.input)) for job in jobs)
    names = (job.name.replace(os.sep, "/") for job in jobs)
    return NameIndex(list(map(Source, names, paths, range(len(jobs)))))


def split_pictures(run: Run, splits: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Each picture of a data.yaml, with its name: its split, then its path below those of the others."""
    for split, places in splits.items():
        found: dict[str, str] = {}
        for place in places:
            if os.path.isdir(place):
                root = os.path.abspath(place)
                for name in run.finder.walk(place, exclude=run.output):
                    if (extension := extension_of(name)) in run.formats.reads:
                        found[os.path.join(place, name)] = root
                    elif extension != "txt":  # labels may lie beside their pictures
                        run.report.ignored[extension] += 1
            else:
                run.protected.append(place)
                found |= {path: os.path.dirname(os.path.abspath(path)) for path in listed_pictures(place)}
        # With cache="disk", Ultralytics leaves an array beside each picture.
        for path in [path for path in found if extension_of(path) != "npy"]:
            if found.pop(f"{os.path.splitext(path)[0]}.npy", None):
                run.report.ignored["npy"] += 1
        common = os.path.join(os.path.commonpath(set(found.values())), "") if found else ""
        for path in found:
            # Ultralytics looks for labels in place of the last "images" of a path.
            parts = os.path.abspath(path).removeprefix(common).split(os.sep)
            yield path, os.path.join(split, *(part for part in parts if part != IMAGES))


def beside_images(jobs: Sequence[Job], folder: str, extensions: Collection[str]) -> dict[int, list[str]]:
    """By the number of each job, the files that lie where `folder` takes the place of "images"."""
    listings: dict[str, dict[str, list[str]]] = {}
    found = {}
    for number, job in enumerate(jobs):
        place, stem = os.path.split(companion_stem(job.input, folder))
        if place not in listings:
            listings[place] = defaultdict(list)
            for name in sorted(os.listdir(place)) if os.path.isdir(place) else ():
                if extension_of(name) in extensions:
                    listings[place][name.rpartition(".")[0]].append(os.path.join(place, name))
        if paths := [path for path in listings[place].get(stem, ()) if path != os.path.abspath(job.input)]:
            found[number] = paths
    return found


def find_masks(run: Run, index: NameIndex[Source], folder: str) -> dict[int, list[str]]:
    found, unmatched = _named_after_pictures(run, index, folder, "masks", MASK_EXTENSIONS)
    if not found:
        raise ArgumentError(f"{option('masks')} {folder} has no mask that is named as one of the pictures")
    _warn_of_unmatched(run, unmatched, "mask")
    return found


def find_label_files(run: Run, index: NameIndex[Source], place: str) -> tuple[dict[int, list[str]], Format]:
    """Those of the format that most pictures have. `place` may be one picture's file."""
    found, unmatched = _named_after_pictures(run, index, place, "labels", EXTENSIONS)
    usage = Counter(extension_of(path) for paths in found.values() for path in paths)
    if not usage:
        raise _no_labels(place, next(filter(holds_labels, unmatched), None))
    for extension, _ in usage.most_common():
        own = _only(found, lambda path: extension_of(path) == extension)  # noqa: B023 (called at once)
        paths = (path for each in own.values() for path in each)
        if (sample := next(filter(holds_labels, paths), None)) or len(usage) == 1:
            break
    sample = sample or next(iter(own.values()))[0]
    if (form := format_of(sample, sample)) == "JSON":
        raise ArgumentError(
            f"{option('labels')} takes a folder of YOLO, Pascal VOC or labelme files, and {sample} is none; "
            "preshape remap moves other JSON"
        )
    unmatched += (path for paths in found.values() for path in paths if extension_of(path) != extension)
    lost = [
        path
        for path in unmatched
        if extension_of(path) == extension and os.path.getsize(path) and holds_labels(path)
    ]
    _warn_of_unmatched(run, lost, "label file")
    if not any(os.path.isdir(each) and os.path.samefile(each, place) for each in run.options.inputs):
        run.report.ignored.update(map(extension_of, set(unmatched).difference(lost)))
    else:  # the walk for pictures has counted them all
        run.report.ignored -= Counter({extension: len(own)})
    return own, form


def _no_labels(place: str, other: str | None) -> ArgumentError:
    """`other` holds labels, but is named after no picture. Its reader names a format that it cannot take."""
    message = f"{option('labels')} {place} has no label file that is named as one of the pictures"
    if other is None:
        return ArgumentError(message)
    with option_file("labels", other):
        if (form := format_of(other, other)) == "JSON":
            open_document(other)
            return ArgumentError(f"{message}; to take a COCO file, give its path: {other}")
        if form != "YOLO" or other_format(next(iter(read_rows(other).values()), [])):
            read_picture_file(other, form, Kind(), ignore)
    return ArgumentError(message)


def listed_classes(folder: str | None) -> dict[str, str]:
    """The names in the classes.txt that labelling tools leave among YOLO labels, by number."""
    with contextlib.suppress(PreshapeError, OSError):
        rows = read_rows(os.path.join(folder, "classes.txt")) if folder else {}
        return {str(number - 1): " ".join(words) for number, words in rows.items()}
    return {}


def _only(found: Mapping[int, list[str]], is_wanted: Callable[[str], bool]) -> dict[int, list[str]]:
    return {number: own for number, paths in found.items() if (own := [*filter(is_wanted, paths)])}


def _named_after_pictures(
    run: Run, index: NameIndex[Source], place: str, name: str, extensions: Collection[str]
) -> tuple[dict[int, list[str]], list[str]]:
    """The files that are named after each picture, and the others. `name` is the option that gave `place`."""
    folder, names = (
        (place, run.finder.walk(place, run.output)) if os.path.isdir(place) else os.path.split(place)
    )
    found, unmatched = defaultdict[int, list[str]](list), list[str]()
    for each in [names] if isinstance(names, str) else names:
        if extension_of(each) in extensions:
            path = os.path.join(folder, each)
            with option_file(name, path):
                source = index.of_file(each.replace(os.sep, "/"))
            (found[source.number] if source else unmatched).append(path)
    return found, unmatched


def _warn_of_unmatched(run: Run, paths: Sequence[str], noun: str) -> None:
    if paths:
        run.report.warn(
            f"has no picture among the inputs, so it is left out ({counted(len(paths), noun)} in all)",
            paths[0],
        )
