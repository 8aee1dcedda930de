"""Manifests written by hand, so that the tests of `remap` do not depend on the commands that write them."""

import json
from pathlib import Path


def line(source, output, source_size, size, scale=(1, 1), offset=(0, 0), index=None):
    paths = {"input": f"in/{source}", "output": f"out/{output}", "input_name": source, "output_name": output}
    geometry = {"source_size": source_size, "size": size, "scale": scale, "offset": offset}
    return {"version": 1, **paths, "index": index, **geometry}


def tiles(source, source_size, size, origins):
    stem = source.rpartition(".")[0]
    return [
        line(source, f"{stem}_{x}_{y}.png", source_size, size, offset=(-x, -y), index=index)
        for index, (x, y) in enumerate(origins)
    ]


def write_manifest(*lines):
    Path("m.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines))


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(path).write_bytes(text.encode() if isinstance(text, str) else text)


def texts_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in Path(folder).rglob("[!.]*.*")}
