"""A program as C++. The headers beside it have the functions that it calls."""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import NamedTuple

import torch

from robustness.training.steps.compiled.program import (
    Buffer,
    NotCompilableError,
    Statement,
    Value,
    View,
    memory_order,
    views_in,
)

_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.bool: "bool",
    torch.uint8: "unsigned char",
    torch.int64: "long long",
}
_HEADERS = ("prelude.h", "convolution.h")
_CACHE_LINE = 64
_ADDRESS_BYTES = 8
_RUN = """
// In step s, a trial's i-th tensor lies at starts[s][i] + trial * strides[s][i].
extern "C" void run(char* const (*starts)[TENSORS], const long (*strides)[TENSORS], char* scratch,
                    Torch torch, long steps, long first, long last) {
  char* tensors[TENSORS];
  has_stray_label = false;
  for (long trial = first; trial < last; trial++)
    for (long s = 0; s < steps; s++) {
      for (long i = 0; i < TENSORS; i++) tensors[i] = starts[s][i] + trial * strides[s][i];
      step(tensors, scratch, torch);
    }
  if (has_stray_label) torch(-1, nullptr);
}
"""


class CppSource(NamedTuple):
    text: str
    scratch_bytes: int


def write(statements: Sequence[Statement], tensors: Sequence[Buffer]) -> CppSource:
    """`tensors` are the buffers that the caller passes. All others lie in its scratch memory."""
    # What torch makes stays where torch put it, and the scratch memory holds its address.
    elsewhere = {one.target.buffer for one in statements if one.kind == "torch"}
    offsets, scratch_bytes = _laid_out(statements, tensors, elsewhere)
    places = {buffer: f"tensors[{at}]" for at, buffer in enumerate(tensors)}
    places |= {buffer: f"(scratch + {offset})" for buffer, offset in offsets.items()}
    places |= {buffer: f"*(char**){places[buffer]}" for buffer in elsewhere}
    # Layers of one shape share a function, as do an estimator's two gradients.
    functions: dict[str, str] = {}
    calls = []
    for at, statement in enumerate(statements):
        if statement.kind == "torch":
            target, *operands = (places[view.buffer] for view in _views(statement))
            starts = ", ".join([f"&{target}", *operands])
            calls.append(
                f"{{ void* buffers[] = {{{starts}}}; if (!torch({at}, buffers)) return; }}"
            )
            continue
        views = list(dict.fromkeys(_views(statement)))
        starts = ", ".join(f"({_type(v.dtype)}*){places[v.buffer]} + {v.offset}" for v in views)
        names = {view: f"p{index}" for index, view in enumerate(views)}
        parameters = ", ".join(f"{_type(view.dtype)}* {name}" for view, name in names.items())
        text = f"({parameters}) {{\n{_Writer(statement, names).text()}\n}}"
        calls.append(f"{functions.setdefault(text, f'f{len(functions)}')}({starts});")
    lines = [
        *(resources.files(__package__).joinpath(name).read_text("utf-8") for name in _HEADERS),
        *(f"{_kind_of_function(text)} void {name}{text}" for text, name in functions.items()),
        f"constexpr long TENSORS = {len(tensors)};",
        "static void step(char* const* tensors, char* scratch, Torch torch) {",
    ]
    return CppSource("\n".join([*lines, *calls, "}", _RUN]), scratch_bytes)


def _kind_of_function(text: str) -> str:
    return "static __attribute__((noinline))" if "for (" in text else "static"


def _type(dtype: torch.dtype) -> str:
    if dtype not in _TYPES:
        raise NotCompilableError(str(dtype))
    return _TYPES[dtype]


def _views(statement: Statement) -> list[View]:
    return [statement.target, *(view for value in statement.operands for view in views_in(value))]


def _buffers(statement: Statement) -> list[Buffer]:
    return list(dict.fromkeys(view.buffer for view in _views(statement)))


def _laid_out(
    statements: Sequence[Statement], given: Sequence[Buffer], elsewhere: set[Buffer]
) -> tuple[dict[Buffer, int], int]:
    """Offsets in the scratch memory. A buffer takes the place last given up, which is in cache."""
    used = [[b for b in _buffers(statement) if b not in given] for statement in statements]
    last_use = {buffer: at for at, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    free: dict[int, list[int]] = {}
    end = 0
    for at, buffers in enumerate(used):
        sizes = {b: -(-b.size * b.dtype.itemsize // _CACHE_LINE) * _CACHE_LINE for b in buffers}
        sizes |= {buffer: _ADDRESS_BYTES for buffer in buffers if buffer in elsewhere}
        for buffer, size in sizes.items():
            if buffer not in offsets and free.get(size):
                offsets[buffer] = free[size].pop()
            elif buffer not in offsets:
                offsets[buffer], end = end, end + max(size, _CACHE_LINE)
        for buffer, size in sizes.items():
            if last_use[buffer] == at:
                free.setdefault(size, []).append(offsets[buffer])
    return offsets, end


class _Loop(NamedTuple):
    name: str
    length: int
    strides: dict[View, int]

    def head(self) -> str:
        return f"for (long {self.name} = 0; {self.name} < {self.length}; {self.name}++)"


def _loops(views: list[View], order: Sequence[int]) -> list[_Loop]:
    """From the outermost. Two axes that every view steps through evenly make one loop."""
    loops: list[_Loop] = []
    for axis in order:
        if (length := views[0].shape[axis]) == 1:
            continue
        strides = {view: view.strides[axis] for view in views}
        if loops and all(loops[-1].strides[v] == s * length for v, s in strides.items()):
            length *= loops.pop().length
        loops.append(_Loop(f"i{axis}", length, strides))
    return loops


class _Writer:
    def __init__(self, statement: Statement, names: Mapping[View, str]) -> None:
        self.statement, self.target, self.names = statement, statement.target, names
        self.loops: list[_Loop] = []

    def text(self) -> str:
        kind, target, operands, _, called = self.statement
        if kind == "call":
            return f"{called}({', '.join(self.names[view] for view in _views(self.statement))});"
        (value,) = operands
        order = memory_order(value if kind == "sum" else target)
        self.loops = _loops(_views(self.statement), order)
        return self.sum(value) if kind == "sum" else self.store(value)

    def element(self, view: View) -> str:
        moving = (loop for loop in self.loops if loop.strides[view])
        steps = "".join(f" + {loop.name} * {loop.strides[view]}" for loop in moving)
        return f"{self.names[view]}[0{steps}]"

    def variables(self, value: Value) -> tuple[str, str, str]:
        """Code for before the innermost loop, code for inside it, and the name of the element."""
        names: dict[Value, str] = {}
        before: list[str] = []
        inside: list[str] = []

        def variable(value: Value) -> str:
            if value not in names:
                if isinstance(value, View):
                    text = self.element(value)
                else:
                    text = value.text.format(*map(variable, value.operands))
                names[value] = name = f"v{len(names)}"
                varies = any(loop.strides[v] for loop in self.loops[-1:] for v in views_in(value))
                (inside if varies else before).append(f"{_type(value.dtype)} {name} = {text};")
            return names[value]

        element = variable(value)
        return " ".join(before), " ".join(inside), element

    def nest(self, value: Value, assignment: str) -> str:
        before, inside, element = self.variables(value)
        *outer, inner = [loop.head() for loop in self.loops] or [""]
        body = f"{inner} {{ {inside} {self.element(self.target)} {assignment} {element}; }}"
        return "\n".join(
            [*outer, f"{{ {before}", "#pragma omp simd" if inner else "", f"{body} }}"]
        )

    def store(self, value: Value) -> str:
        if len(self.loops) > 1 and isinstance(value, View) and value.dtype == self.target.dtype:
            *outer, columns = self.loops
            rows = next((loop for loop in outer if loop.strides[value] == 1), None)
            if rows and columns.strides[self.target] == 1:
                self.loops = [loop for loop in outer if loop is not rows]
                sizes = rows.length, columns.length, rows.strides[self.target]
                numbers = ", ".join(map(str, (*sizes, columns.strides[value])))
                call = (
                    f"transpose<{numbers}>(&{self.element(self.target)}, &{self.element(value)});"
                )
                return "\n".join([*map(_Loop.head, self.loops), call])
        # Three colours do not fill a vector.
        if len(self.loops) > 1 and self.loops[-1].length < 4:
            self.loops[-2:] = self.loops[:-3:-1]
        return self.nest(value, "=")

    def sum(self, value: Value) -> str:
        target, (*outer, inner) = self.target, self.loops
        name = self.names[target]
        zeroed = f"for (long i = 0; i < {target.buffer.size}; i++) {name}[i] = 0;"
        if inner.strides[target]:
            return f"{zeroed}\n{self.nest(value, '+=')}"
        before, inside, element = self.variables(value)
        term = f"[=](long {inner.name}) INLINE {{ {inside} return {element}; }}"
        total = f"total<{_type(target.dtype)}, {inner.length}>({term})"
        self.loops = outer
        body = f"{{ {before} {self.element(target)} += {total}; }}"
        return "\n".join([zeroed, *map(_Loop.head, outer), body])
