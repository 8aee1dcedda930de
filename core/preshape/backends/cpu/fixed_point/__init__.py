"""Fixed-point filters from bytes to bytes, as Pillow and torch have them: two taps with each multiplication.

Sums of integers are the same in any order, so taps may be paired. A weight of more than 16 bits is split into
two digits, `high * 2**16 + low`, whose sums are joined at the end.
"""
