"""Which preprocessing made a result.

The evidence is read in turn: the layout (`views`), the geometry and its border (`framings`, `alignment`),
then each filter with a fitted scaling (`probing`, `scalings`). Every answer is then run whole (`measuring`).
If none fits, the classic bugs are undone (`mistakes`, `diagnosis`). `differences` sets it beside a model.
"""

from preshape.identification.result import Identification
from preshape.identification.search import identify

__all__ = ["Identification", "identify"]
