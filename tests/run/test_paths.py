import os
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from preshape.paths import count_by_folder, extension_of, split_name


@settings(max_examples=300)
@given(st.text("aB./ -", max_size=6))
def test_the_quick_ways_agree_with_the_standard_library(path):
    assert extension_of(path) == os.path.splitext(path)[1][1:].lower()
    assert ("".join(split_name(path)), split_name(path)[1]) == (path, os.path.basename(path))


@given(st.lists(st.text("a./", max_size=4), max_size=5))
def test_paths_are_counted_by_all_that_comes_before_their_names(paths):
    assert count_by_folder(paths) == Counter(path.removesuffix(os.path.basename(path)) for path in paths)
