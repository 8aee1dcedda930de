"""The visible files below a folder. Links are followed, as datasets are often assembled from them."""

import os
from collections import deque
from collections.abc import Iterator


class Tree:
    def __init__(self) -> None:
        self.folders: dict[str, list[str]] = {}
        """The names of the files in each folder, by its path below the root, which ends in a separator."""
        self.errors: list[tuple[str, OSError]] = []
        self.repeated_links: list[str] = []
        """Further paths to links that were followed already."""

    def listing(self) -> Iterator[tuple[str, list[str]]]:
        """Each folder with its sorted names, before the folders in it. The tree is used up."""
        for below in sorted(self.folders, key=lambda path: path.split(os.sep)):
            yield below, sorted(self.folders.pop(below))


def read_tree(root: str, exclude: str | None = None) -> Tree:
    """No link is followed in a circle, or twice: folders that link to each other have endless paths.

    A link counts under the path to it that passes the fewest other links.
    """
    tree, followed = Tree(), set()
    excluded, real_root = os.path.realpath(exclude) if exclude else None, os.path.realpath(root)
    pending = deque([("", real_root, frozenset([real_root]))])
    while pending:
        below, real, above = pending.popleft()
        files = tree.folders[below] = []
        folders, links = [], []
        try:
            with os.scandir(os.path.join(root, below)) as entries:
                for entry in entries:
                    if (name := entry.name)[0] == ".":
                        continue
                    if entry.is_file(follow_symlinks=False):
                        files.append(name)
                    elif entry.is_dir(follow_symlinks=False):
                        folders.append(name)
                    elif os.path.isdir(entry):
                        links.append(name)
                    elif os.path.isfile(entry) or not os.path.exists(
                        entry
                    ):  # a broken link must fail by name
                        files.append(name)
        except OSError as error:
            tree.errors.append((os.path.join(root, below), error))
        for name, is_link in [
            *((each, False) for each in folders),
            *((each, True) for each in sorted(links)),
        ]:
            place = os.path.join(real, name)
            target = os.path.realpath(place) if is_link else place
            if target == excluded or target in above:
                continue
            step = below + name + os.sep, target, above | {target}
            if not is_link:
                pending.appendleft(step)
            elif place in followed:
                tree.repeated_links.append(os.path.join(root, below, name))
            else:
                followed.add(place)
                pending.append(step)
    return tree
