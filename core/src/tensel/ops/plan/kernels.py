"""Loads the `.tsl` files in `kernels/`."""

import functools
import math
import re
from pathlib import Path
from typing import Any

from tensel.compile.compiler import Compiler
from tensel.compile.recipe import Fragments, Recipe, as_fragments
from tensel.lang.includes import gather, read_file
from tensel.lower.options import Bounds, Precision
from tensel.model import TensorDescriptor

KERNELS = Path(__file__).parents[1] / "kernels"

_LARGE = 1 << 19
_PREFIX = "op_"
_DEFINE = re.compile(r"^#define (\w+) (\d+)$", re.MULTILINE)


def prefixed(**args: Any) -> dict[str, Any]:
    """Arguments under the names that the kernels use for all but `src` and `dst`.

    A name is shared with fused code and with `Graph.set`, so ours keep out of the user's way.
    """
    return {_PREFIX + name: value for name, value in args.items()}


def is_own(name: str) -> bool:
    """Whether an argument's name is one of those."""
    return name.startswith(_PREFIX)


@functools.lru_cache(512, typed=True)
def load(
    name: str,
    /,
    *,
    bounds: str = "zero",
    specialize: bool | tuple[str, ...] = False,
    tile: tuple[int, int] = (1, 1),
    precision: Precision = Precision.F32,
    **constants: Any,
) -> Compiler:
    """The kernel in `kernels/NAME.tsl`, with `radius=3` fixing its `args.op_radius`.

    A constant that is given as text stands for the number that the file `#define`s it as. One in
    capitals is a macro: a switch that has a default in the file, so that users need not give it.
    """
    macros = {key: int(constants.pop(key)) for key in list(constants) if key.isupper()}
    path = KERNELS / f"{name}.tsl"
    if macros:
        source = "".join(f"#define {key} {value}\n" for key, value in macros.items())
        source, path = f'{source}#include "{path.name}"\n', path.with_suffix("")
    else:
        source = read_file(path)
    includes = gather(source, str(path), (), is_file=True)
    defined = dict(_DEFINE.findall("\n".join([source, *(text for text, _ in includes.files)])))
    values = {k: int(defined[v.upper()]) if isinstance(v, str) else v for k, v in constants.items()}
    recipe = Recipe(
        source,
        name,
        str(path),
        precision=precision,
        bounds=Bounds(bounds),
        constants=prefixed(**values),
        specialize=specialize,
        tile=tile,
        # `Planner.output` lets an operand be the output only where that is so.
        in_place=True,
        includes=includes,
    )
    return Compiler(recipe)


def is_large(descriptor: TensorDescriptor) -> bool:
    """Whether a tensor is worth a kernel variant of its own, and has threads to spare."""
    return math.prod(descriptor.shape) >= _LARGE


@functools.cache
def fragment(name: str) -> Fragments:
    """The elementwise code in `kernels/NAME.tsl`."""
    return as_fragments(read_file(KERNELS / f"{name}.tsl"))
