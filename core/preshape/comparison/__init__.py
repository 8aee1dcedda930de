"""Whether two results hold the same values, and how they differ."""

from preshape.comparison.pairs import compare, compare_sides
from preshape.comparison.result import Comparison
from preshape.comparison.sides import Side
from preshape.comparison.values import Tolerance

__all__ = ["Comparison", "Side", "Tolerance", "compare", "compare_sides"]
