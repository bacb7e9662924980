"""CUDA C++ as a library for the CPU."""

import ctypes
import re
import struct
import subprocess
from pathlib import Path

from tests.examples import packages
from tests.plugins.cuda.stand_in import assembly

tensel_c = packages.load("c_backend")

CLANG = "clang -std=c++17 -nostdinc -fPIC -march=native -fno-exceptions -w".split()
ENTRY = re.compile(
    r"__global__ void (?:__launch_bounds__\((\d+)\) |__maxnreg__\(\d+\) )?(\w+)\((.*?)\) {$",
    re.M | re.S,
)

LAUNCH = """
extern "C" void __sizes(int* sizes) {{ __host::measure({entry}, sizes); }}
extern "C" void __launch(void** parameters, const uint3* grid) {{
  __host::parameters = parameters, blockDim = grid[1];
  __host::dispatch([](const __host::thread_ids* ids) {{
    threadIdx = ids->local, blockIdx = ids->group;
    __host::call({entry});
  }}, grid);
}}
"""


class Builder:
    def __init__(self):
        self._c = tensel_c.driver.CDriver(tensel_c.INFO)
        self._header = Path(self._c.native.name, "cuda.pch")
        header = Path(__file__).with_name("cuda.h")
        subprocess.run([*CLANG, "-xc++-header", header, "-o", self._header], check=True)

    def build(self, source, *options):
        return self._c.build([*CLANG, "-nostdlib", *options], source)

    def kernel(self, source):
        bound, name, parameters = ENTRY.search(source).groups()
        text = assembly.emulated(source)
        text += LAUNCH.format(entry=f"{name}_scope::{name}")
        library = self.build(text, "-include-pch", str(self._header), "-xc++")
        waits = any(word in source for word in assembly.WAITS)
        return Kernel(library, name, parameters.split(","), int(bound or 1024), waits)


class Kernel:
    def __init__(self, path, name, parameters, most_threads, waits):
        self.name, self.parameters, self.most_threads = name, parameters, most_threads
        self.most_shared = 0
        self._waits, self._library = waits, ctypes.CDLL(str(path))
        path.unlink()
        self._library["__sizes"](sizes := (ctypes.c_int * len(parameters))())
        self._sizes, self._launch = list(sizes), self._library["__launch"]
        self._faults = ctypes.c_int.in_dll(self._library, "__faults")

    def read(self, table):
        """The bytes of each parameter, as a launch copies them."""
        pointers = (ctypes.c_void_p * len(self._sizes)).from_address(table)
        return list(map(ctypes.string_at, pointers, self._sizes))

    def run(self, values, shape):
        table = (ctypes.c_char_p * len(values))(*values)
        self._launch(table, struct.pack("7I", *shape, self._waits))
        assert not self._faults.value, "a texture of another kind, or a misaligned address"

    def unload(self):
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(self._library._handle))
