"""Runs compiled kernels without a GPU, by translating their PTX to Python.

The simulator runs the source, with Python's integers. This runs what the compiler made of it: its widths,
casts and vector accesses, in blocks of their real size. It also refuses any access that is out of bounds or
misaligned, and any read of shared memory that races with another thread's write.
"""

import bisect
import math
import re
import struct

import numpy as np

_FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
_SPECIAL = {"%tid.x": "thread", "%ntid.x": "threads", "%ctaid.x": "block", "%nctaid.x": "blocks"}
_SHARED_START = 1024
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"ltu": ">=", "leu": ">", "gtu": "<=", "geu": "<", "neu": "=="}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "rem": "%"}
_CODES = {"8": "B", "16": "H", "32": "I", "64": "Q"}


class Kernel:
    def __init__(self, ptx):
        self.name, header, body = re.search(r"\.entry\s+(\S+)\((.*?)\).*?\{(.*)\}", ptx, re.DOTALL).groups()
        self.most_threads = int(re.search(r"\.maxntid (\d+)", ptx + ".maxntid 256")[1])
        declared = re.findall(r"\.param \.[a-z](\d+) ([\w$]+)", header)
        self.parameter_sizes = [int(bits) // 8 for bits, _ in declared]
        for number, (_, name) in enumerate(declared):
            body = body.replace(f"[{name}]", f"[{number}]")
        scope = {"np": np, **_HELPERS}
        exec(_translate(body), scope)
        self._thread = scope["run"]

    def run(self, blocks, threads, shared_size, parameters, buffers):
        memory = _Global(buffers)
        with np.errstate(all="ignore"):
            for block in reversed(range(blocks)):
                shared = _Shared(shared_size)
                running = {
                    n: self._thread(n, threads, block, blocks, parameters, memory, shared)
                    for n in range(threads)
                }
                while running:
                    stops = {}
                    for shared.thread, thread in running.items():
                        stops[shared.thread] = next(thread, None)
                    assert len(set(stops.values())) == 1, "the threads of a block are at different barriers"
                    running = running if stops[0] is not None else {}
                    shared.pass_barrier()


class _Global:
    def __init__(self, buffers):
        self._starts = sorted(buffers)
        self._views = [memoryview(buffers[start]) for start in self._starts]

    def at(self, address, size, writes=False):
        number = bisect.bisect(self._starts, address) - 1
        offset, view = address - self._starts[number], self._views[number]
        assert address % size == 0 and 0 <= offset <= len(view) - size, f"a bad access at {address:#x}"
        return view[offset : offset + size]


class _Shared:
    def __init__(self, size):
        self._view, self.thread = memoryview(bytearray(b"\xa5" * size)), 0
        self.pass_barrier()

    def pass_barrier(self):
        self._readers, self._writers = {}, {}

    def at(self, address, size, writes=False):
        address = address - _SHARED_START & 0xFFFFFFFF
        assert address % size == 0 and address + size <= len(self._view), f"a bad shared access at {address}"
        mine, others = (self._writers, self._readers) if writes else (self._readers, self._writers)
        for word in range(address // 4, (address + size + 3) // 4):
            assert others.get(word, self.thread) == self.thread, f"a race on shared memory at {address}"
            mine[word] = self.thread if mine.get(word, self.thread) == self.thread else None
        return self._view[address : address + size]


def _translate(body):
    """A generator that yields at each barrier. Integer registers hold their bits, unsigned."""
    body = re.sub(r"//.*|\.(reg|pragma) .*", "", body)
    sections = re.split(r"(\$L\w+):", body)
    numbers = {label: n for n, label in enumerate(sections[1::2], start=1)}
    lines = ["def run(thread, threads, block, blocks, parameters, global_, shared):", " yield from ()"]
    lines += [f" {name} = 0" for name in set(re.findall(r"%([a-z]+\d+)", body))]  # PTX may copy unset ones
    lines += [" at, copies = 0, []", " while True:"]
    for number, section in enumerate(sections[::2]):
        lines += [f"  if at <= {number}:", "   pass"]
        for text in filter(None, map(str.strip, section.split(";"))):
            negated, guard, opcode, operands = re.fullmatch(
                r"(?s)(?:@(!?)%(\w+)\s+)?(\S+)\s*(.*)", text
            ).groups()
            if opcode.startswith("bra"):
                statement = f"at = {numbers[operands]}; continue"
            elif opcode.startswith("bar"):
                statement = f"yield {len(lines)}"
            else:
                statement = _statement(opcode.split("."), re.findall(r"[^\s,{}]+", operands))
            lines.append("   " + (f"if {'not' * bool(negated)} {guard}: " if guard else "") + statement)
    return "\n".join(lines)


def _statement(opcode, operands):
    name, *modifiers = opcode
    if name == "ret":
        return "assert not copies, 'a copy outlives its thread'; return"
    if name == "cp":
        return _copy(operands)
    kind, target, sources = modifiers[-1], operands[0], operands[1:]
    if name in ("ld", "st", "atom"):
        return _access(name, modifiers, operands)
    if name == "mov" and len(operands) > 2 and target.startswith("%rs"):
        return f"{target[1:]}, {sources[0][1:]} = {sources[1][1:]} & 65535, {sources[1][1:]} >> 16"
    if name == "mov" and len(operands) > 2:
        assert [each[:3] for each in sources] == ["%rs", "%rs"], "only two halves are known to be packed"
        return _assign(target, f"{sources[0][1:]} | {sources[1][1:]} << 16", kind)
    if name == "selp":
        chosen, other = _values(sources[:2], kind)
        return _assign(target, f"{chosen} if {sources[2][1:]} else {other}", kind)
    a, b, c, d = [*_values(sources, kind), None, None, None, None][:4]
    if name == "setp":
        return _assign(target, _comparison(modifiers[0], a, b, kind), "pred")
    if name == "cvt":
        return _assign(target, _conversion(a, modifiers, kind), modifiers[-2])
    if name in ("shl", "shr"):
        return _assign(
            target, f"{a} {'<<' if name == 'shl' else '>>'} min({_value(sources[1], 'u32')}, 64)", kind
        )
    if name in ("mul", "mad") and modifiers[0] in ("wide", "hi"):
        wide = f"{kind[0]}{2 * int(kind[1:])}"
        total = f"{a} * {b}" + (f" + {_value(sources[2], wide)}" if name == "mad" else "")
        return (
            _assign(target, total, wide)
            if modifiers[0] == "wide"
            else _assign(target, f"{total} >> {kind[1:]}", kind)
        )
    assert kind[0] != "s" or name not in ("div", "rem"), "signed division is slow, and truncates"
    extreme = f"np.f{name}" if kind in _FLOATS else name
    expressions = {
        "mov": a if not kind.startswith("b") else f"moved({a}, {target[:2] == '%f'}, {kind[1:]})",
        "mad": f"{a} * {b} + {c}",
        "fma": f"np.float{kind[1:]}(np.longdouble({a}) * {b} + {c})",
        "sqrt": f"np.sqrt({a})",
        "div": f"{a} {'/' if kind in _FLOATS else '//'} {b}",
        "min": f"{extreme}({a}, {b})",
        "max": f"{extreme}({a}, {b})",
        "abs": f"abs({a})",
        "neg": f"-{a}",
        "not": f"not {a}" if kind == "pred" else f"~{a}",
        "popc": f"({a}).bit_count()",
        "prmt": f"permuted({a}, {b}, {c})",
        "bfi": f"inserted({a}, {b}, {c}, {d})",
        "bfe": f"{a} >> {b} & (1 << {c}) - 1"
        if kind[0] == "u"
        else f"signed({a} >> {b} & (1 << {c}) - 1, {c})",
    }
    expression = f"{a} {_OPERATORS[name]} {b}" if name in _OPERATORS else expressions[name]
    return (
        f"{target[1:]} = {expression}"
        if name == "mov" and kind[0] == "b"
        else _assign(target, expression, kind)
    )


def _values(operands, kind):
    return [_value(each, kind) for each in operands]


def _value(operand, kind):
    if operand[:2] in ("0f", "0d"):
        return f"moved(0x{operand[2:]}, True, {4 * len(operand[2:])})"
    text = _SPECIAL.get(operand) or operand.lstrip("%")
    if kind == "pred":
        return f"bool({text})"
    if kind in ("f32", "f64") or operand.startswith("%f"):
        return text
    half = 1 << int(kind[1:]) - 1
    return (
        f"(({text} + {half} & {2 * half - 1}) - {half})" if kind[0] == "s" else f"({text} & {2 * half - 1})"
    )


def _assign(target, expression, kind):
    if kind == "pred" or target.startswith("%f"):
        return f"{target[1:]} = {expression}"
    bits = {"%rs": 16, "%r": 32, "%rd": 64}[target.rstrip("0123456789")]
    return f"{target[1:]} = ({expression}) & {2**bits - 1}"


def _comparison(test, a, b, kind):
    if test in ("num", "nan"):
        return f"({a} == {a} and {b} == {b}) == {test == 'num'}"
    if test == "equ" or (test == "ne" and kind in _FLOATS):
        return f"({a} < {b} or {a} > {b}) == {test == 'ne'}"
    return f"not {a} {_OPPOSITES[test]} {b}" if test in _OPPOSITES else f"{a} {_COMPARISONS[test]} {b}"


def _conversion(value, modifiers, source):
    result = modifiers[-2]
    if source == "f16":
        return f"np.float32(moved({value}, True, 16))"
    if result in _FLOATS:
        assert modifiers[0] == "rn" or (source, result) == ("f32", "f64")
        rounded = f"np.array({value}).astype(np.float{result[1:]})[()]"
        return f"moved({rounded}, False, 16)" if result == "f16" else rounded
    if source in _FLOATS:
        assert modifiers[0] == "rni"
        return f"clamped({value}, np.{'u' * (result[0] == 'u')}int{result[1:]})"
    return _value(f"%{value}", result)


def _address(operand):
    base, _, offset = operand.strip("[]").partition("+")
    return f"{_value(base, 'u64')} + {offset or 0}"


def _copy(operands):
    """A background copy spoils its target when it starts, and fills it only when the thread waits."""
    if not operands:
        return "while copies: to, source = copies.pop(); shared.at(to, 16, True)[:] = source"
    to, source = map(_address, operands[:2])
    return f"shared.at({to}, 16, True)[:] = bytes(16); copies.append(({to}, global_.at({source}, 16)))"


def _access(name, modifiers, operands):
    space, kind = modifiers[0], modifiers[-1]
    (address,) = (each for each in operands if each.startswith("["))
    registers = [each for each in operands if each != address]
    size, code = int(kind[1:]) // 8, _CODES[kind[1:]].lower() if kind[0] == "s" else _CODES[kind[1:]]
    count = 1 if name == "atom" else len(registers)
    where = f"{_address(address)}, {size * count}, {name != 'ld'}"
    view = (
        f"parameters{address}[:{size}]"
        if space == "param"
        else f"{space.replace('global', 'global_')}.at({where})"
    )
    if name == "atom":
        operands = f"{registers[0][1:]}, {_value(registers[1], kind)}"
        new = (
            f"max({operands})"
            if modifiers[1] == "max"
            else operands.replace(",", _OPERATORS[modifiers[1]], 1)
        )
        return f"_ = {view}; ({registers[0][1:]},) = unpack('{code}', _); _[:] = pack('{code}', {new})"
    if name == "st":
        values = (f"moved({_value(each, kind)}, False, {8 * size})" for each in registers)
        return f"{view}[:] = pack('{count}{code}', {', '.join(values)})"
    loads = (
        _assign(each, f"moved(_[{n}], True, {8 * size})" if each.startswith("%f") else f"_[{n}]", kind)
        for n, each in enumerate(registers)
    )
    return f"_ = unpack('{count}{code}', {view}); {'; '.join(loads)}"


def _moved(value, to_float, bits):
    """The same bits, as a float or as an integer."""
    if isinstance(value, np.floating) == to_float:
        return value
    return (
        np.dtype(f"u{bits // 8}").type(value).view(f"f{bits // 8}")
        if to_float
        else int(value.view(f"u{bits // 8}"))
    )


def _clamped(value, kind):
    limits = np.iinfo(kind)
    if math.isinf(value):
        return limits.max if value > 0 else limits.min
    return min(max(round(float(value)), limits.min), limits.max)


def _permuted(low, high, selector):
    assert not selector & 0x8888
    return sum(((high << 32 | low) >> 8 * (selector >> 4 * n & 7) & 255) << 8 * n for n in range(4))


def _inserted(field, into, position, length):
    mask = (1 << length) - 1 << position
    return into & ~mask | field << position & mask


_HELPERS = {
    "shared_memory": _SHARED_START,
    "pack": struct.pack,
    "unpack": struct.unpack,
    "moved": _moved,
    "clamped": _clamped,
    "permuted": _permuted,
    "inserted": _inserted,
    "signed": lambda value, bits: value - (value >> bits - 1 << bits),
}
