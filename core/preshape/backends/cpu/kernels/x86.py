"""The few x86 instructions that LLVM does not reliably find by itself. Each works within 16-byte blocks."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

# LLVM's names for 16, 32 and 64 bytes.
_NAMES = {
    "pmaddwd": ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "pmaddubsw": ("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
    "packssdw": ("sse2.packssdw.128", "avx2.packssdw", "avx512.packssdw.512"),
    "packuswb": ("sse2.packuswb.128", "avx2.packuswb", "avx512.packuswb.512"),
    "pshufb": ("ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"),
    "psignd": ("ssse3.psign.d.128", "avx2.psign.d"),
}


def instruction(builder: Any, name: str, result_bits: int, first: Any, second: Any) -> Any:
    """`result_bits` is the width of the result's lanes."""
    bits = first.type.count * first.type.element.width
    result = ir.VectorType(ir.IntType(result_bits), bits // result_bits)
    signature = ir.FunctionType(result, [first.type, second.type])
    full_name = f"llvm.x86.{_NAMES[name][bits // 256]}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), [first, second])
