import os

from hypothesis import given, settings
from hypothesis import strategies as st

from preshape.paths import extension_of, split_name


@settings(max_examples=300)
@given(st.text("aB./ -", max_size=6))
def test_the_quick_ways_agree_with_the_standard_library(path):
    assert extension_of(path) == os.path.splitext(path)[1][1:].lower()
    assert ("".join(split_name(path)), split_name(path)[1]) == (path, os.path.basename(path))
