"""The functions of `libcuda`, as its reference manual states them, and how they are loaded."""

import collections
import ctypes
import functools
import inspect
import itertools
import math
import threading
import time
import traceback

from cuda.bindings import driver as cu
from tests.plugins.cuda.stand_in import machine as m
from tests.plugins.cuda.stand_in.graphics import Graphics
from tests.plugins.cuda.stand_in.kernels import Builder, Kernel
from tests.plugins.cuda.stand_in.machine import RefusalError, give, int32, require

from tensel_cuda.device import nvrtc

SHIM = """
void* (*find)(const char*);
int cuGetProcAddress_v2(const char* name, void** out, int version, long flags, int* status) {
  return (*out = find(name)) ? 0 : 500;
}
"""
IMAGE = b"stand-in:"
MEMORY_BYTES = 1 << 30
ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MULTIPROCESSOR_COUNT": 2,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10,
}
WITHOUT_CONTEXT = """Init DriverGetVersion DeviceGetCount DeviceGet DeviceGetName DeviceTotalMem
    DeviceGetAttribute DevicePrimaryCtxRetain CtxGetCurrent CtxSetCurrent CtxPushCurrent
    ThreadExchangeStreamCaptureMode EventDestroy StreamIsCapturing""".split()
UNSAFE_IN_A_CAPTURE = """MemAlloc Array3DCreate ModuleLoadData EventQuery StreamSynchronize
    GraphInstantiateWithFlags""".split()


class Thread(threading.local):
    def __init__(self):
        self.contexts, self.mode = [0], 0


class Event:
    step = time = None


class Sampler:
    def __init__(self, array, letter, has_border):
        self.array, self.struct = array, array.as_struct(letter, has_border)


class Surface(Sampler):
    pass


class Library(Graphics):
    """Two GPUs, which `cuInit` finds only while `plugged`."""

    def __init__(self):
        self.machine, self.thread, self.builder = m.Machine(), Thread(), Builder()
        self.plugged, self.used = False, 0
        self.faults, self.calls = [], collections.Counter()
        self._lock, self._callbacks = threading.RLock(), {}
        self._find = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(self._address_of)
        shim = ctypes.CDLL(
            str(self.builder.build(SHIM, "-std=c11", "-Wl,-soname,libcuda.so.1", "-xc"))
        )
        ctypes.c_void_p.in_dll(shim, "find").value = ctypes.cast(self._find, ctypes.c_void_p).value
        build = nvrtc.build
        nvrtc.build = lambda source, target: build(source, target) and IMAGE + source.encode()

    def _address_of(self, name):
        name = name.decode().removeprefix("cu")
        if name not in self._callbacks and (function := getattr(self, name, None)):
            count = len(inspect.signature(function).parameters)
            prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * count)
            self._callbacks[name] = prototype(functools.partial(self._serve, name, function))
        return ctypes.cast(self._callbacks.get(name), ctypes.c_void_p).value

    def _serve(self, name, function, *args):
        with self._lock:
            self.calls[name] += 1
            try:
                require(self.context or name in WITHOUT_CONTEXT, "INVALID_CONTEXT")
                if name in UNSAFE_IN_A_CAPTURE and self.thread.mode != 2:
                    captures = [each for each in self.machine.streams if each.capture]
                    require(not captures, "STREAM_CAPTURE_UNSUPPORTED")
                return function(*args) or 0
            except RefusalError as refusal:
                if str(refusal) not in ("NO_DEVICE", "INVALID_IMAGE", "OUT_OF_MEMORY"):
                    self.faults.append(f"cu{name}: {refusal}")
                return getattr(cu.CUresult, f"CUDA_ERROR_{refusal}")
            except BaseException:
                self.faults.append(traceback.format_exc())
                return cu.CUresult.CUDA_ERROR_UNKNOWN

    @property
    def context(self):
        return self.thread.contexts[-1]

    def stream(self, handle):
        return self.machine.stream(handle, self.context)

    # Devices and contexts

    def Init(self, flags):
        require(self.plugged, "NO_DEVICE")

    def DriverGetVersion(self, out):
        give(out, 13000, ctypes.c_int)

    def DeviceGetCount(self, out):
        give(out, 2, ctypes.c_int)

    def DeviceGet(self, out, index):
        give(out, int32(index), ctypes.c_int)

    def DeviceGetName(self, out, length, device):
        ctypes.memmove(out, name := b"stand-in for an NVIDIA GPU\0", len(name))

    def DeviceTotalMem(self, out, device):
        give(out, MEMORY_BYTES)

    def DeviceGetAttribute(self, out, which, device):
        name = cu.CUdevice_attribute(int32(which)).name.removeprefix("CU_DEVICE_ATTRIBUTE_")
        give(out, ATTRIBUTES[name], ctypes.c_int)

    def DevicePrimaryCtxRetain(self, out, device):
        give(out, 100 + int32(device))

    def CtxGetCurrent(self, out):
        give(out, self.context)

    def CtxSetCurrent(self, context):
        self.thread.contexts[-1] = context

    def CtxPushCurrent(self, context):
        self.thread.contexts.append(context)

    def CtxPopCurrent(self, out):
        give(out, self.thread.contexts.pop())

    def CtxSynchronize(self):
        self.machine.finish()

    def ThreadExchangeStreamCaptureMode(self, at):
        mode = ctypes.c_int.from_address(at)
        self.thread.mode, mode.value = mode.value, self.thread.mode

    # Streams and events

    def StreamCreate(self, out, flags):
        require(int32(flags) == 1)
        give(out, self.machine.new(m.Stream()))

    def StreamDestroy(self, handle):
        self.machine.drop(handle, m.Stream).finish()

    def StreamSynchronize(self, handle):
        self.stream(handle).finish()

    def StreamIsCapturing(self, handle, out):
        give(out, self.stream(handle).capture is not None, ctypes.c_int)

    def StreamGetCaptureInfo(self, handle, status, number, graph, nodes, edges, count):
        self.StreamIsCapturing(handle, status)
        capture = self.stream(handle).capture
        (known,) = [key for key, each in self.machine.objects.items() if each is capture]
        give(number, known), give(graph, known), give(count, 0)

    def StreamWaitEvent(self, handle, event, flags):
        self.stream(handle).add(None, self.machine.get(event, Event).step)

    def EventCreate(self, out, flags):
        give(out, self.machine.new(Event()))

    def EventDestroy(self, handle):
        self.machine.drop(handle, Event)

    def EventRecord(self, handle, stream):
        event, stream = self.machine.get(handle, Event), self.stream(stream)
        require(stream.capture is None, "STREAM_CAPTURE_UNJOINED")
        stream.add(lambda: setattr(event, "time", time.perf_counter()))
        event.step, event.asked = stream.last, 0

    def EventQuery(self, handle):
        """Work gets done only for a caller who asks a third time, as one that waits does."""
        event = self.machine.get(handle, Event)
        event.asked += 1
        if event.asked > 2:
            event.step.finish()
        return 0 if event.time else cu.CUresult.CUDA_ERROR_NOT_READY

    def EventSynchronize(self, handle):
        self.machine.get(handle, Event).step.finish()

    def EventElapsedTime(self, out, start, end):
        first, second = (self.machine.get(each, Event).time for each in (start, end))
        give(out, (second - first) * 1e3, ctypes.c_float)

    # Memory

    def _take(self, nbytes):
        require(self.used + nbytes <= MEMORY_BYTES, "OUT_OF_MEMORY")
        self.used += nbytes
        return m.junk(nbytes)

    def _give_back(self, data):
        self.used -= data.size
        data[...] = m.JUNK

    def MemAlloc(self, out, nbytes):
        require(nbytes)
        data = self._take(nbytes)
        give(out, self.machine.add_memory(data.ctypes.data, nbytes, data))

    def MemFree(self, address):
        self.machine.finish()
        self._give_back(self.machine.remove_memory(address))

    def Array3DCreate(self, out, description):
        shape = cu.CUDA_ARRAY3D_DESCRIPTOR(_ptr=description)
        layered = shape.Flags & cu.CUDA_ARRAY3D_LAYERED
        kind = m.LAYERED if layered else m.SOLID if shape.Depth else m.FLAT
        require(shape.Height and shape.NumChannels in (1, 2, 4) and (shape.Depth or not layered))
        extent = shape.Width, shape.Height, shape.Depth or 1
        array = m.Array(kind, m.FORMATS[int(shape.Format)], shape.NumChannels, extent)
        array.data = self._take(math.prod(extent) * array.texel_bytes)
        array.surfaces = bool(shape.Flags & cu.CUDA_ARRAY3D_SURFACE_LDST)
        give(out, self.machine.new(array))

    def ArrayDestroy(self, handle):
        array = self.machine.drop(handle, m.Array)
        array.alive = False
        self._give_back(array.data)

    def _sampler(self, out, sampler):
        self.machine.objects[sampler.struct.ctypes.data] = sampler
        give(out, sampler.struct.ctypes.data)

    def TexObjectCreate(self, out, description, sampling, view):
        memory, sampling = (
            cu.CUDA_RESOURCE_DESC(_ptr=description),
            cu.CUDA_TEXTURE_DESC(_ptr=sampling),
        )
        if memory.resType == cu.CUresourcetype.CU_RESOURCE_TYPE_LINEAR:
            linear = memory.res.linear
            array = m.Array(m.LINEAR, m.FORMATS[int(linear.format)], linear.numChannels, ())
            array.extent = linear.sizeInBytes // array.texel_bytes, 1, 1
            array.data = self.machine.memory[int(linear.devPtr)][1]
        else:
            array = self.machine.get(int(memory.res.array.hArray), m.Array)
        require(not int(sampling.filterMode) and sampling.flags in (0, cu.CU_TRSF_READ_AS_INTEGER))
        letter = array.letter if sampling.flags else {"B": "n", "e": "e", "f": "f"}[array.letter]
        border = set(sampling.addressMode) == {cu.CUaddress_mode.CU_TR_ADDRESS_MODE_BORDER}
        self._sampler(out, Sampler(array, letter, border))

    def SurfObjectCreate(self, out, description):
        array = self.machine.get(
            int(cu.CUDA_RESOURCE_DESC(_ptr=description).res.array.hArray), m.Array
        )
        require(array.surfaces)
        self._sampler(out, Surface(array, array.letter, False))

    def TexObjectDestroy(self, handle):
        self.machine.drop(handle, Sampler)

    SurfObjectDestroy = TexObjectDestroy

    def MemcpyAsync(self, to, of, nbytes, stream):
        """The host's memory counts as page-locked: the copy reads it late."""
        require(self.machine.holds(to, nbytes) or self.machine.holds(of, nbytes))
        self.stream(stream).add(lambda: ctypes.memmove(to, of, nbytes))

    def MemsetD8Async(self, address, value, nbytes, stream):
        require(self.machine.holds(address, nbytes))
        self.stream(stream).add(lambda: ctypes.memset(address, value & 255, nbytes))

    def Memcpy3DAsync(self, description, stream):
        box, ends = cu.CUDA_MEMCPY3D(_ptr=description), []
        for side in ("dst", "src"):
            field = lambda name, side=side: getattr(box, side + name)  # noqa: E731
            if field("MemoryType") == cu.CUmemorytype.CU_MEMORYTYPE_HOST:
                require((field("Pitch"), field("Height")) == (box.WidthInBytes, box.Height))
                ends.append(field("Host"))
                continue
            array = self.machine.get(int(field("Array")), m.Array)
            width, *rest = array.extent
            require([width * array.texel_bytes, *rest] == [box.WidthInBytes, box.Height, box.Depth])
            ends.append(array.data.ctypes.data)
        nbytes = box.WidthInBytes * box.Height * box.Depth
        self.stream(stream).add(lambda: ctypes.memmove(*ends, nbytes))

    # Kernels and graphs

    def ModuleLoadData(self, out, image):
        require(ctypes.string_at(image).startswith(IMAGE), "INVALID_IMAGE")
        kernel = self.builder.kernel(ctypes.string_at(image).removeprefix(IMAGE).decode())
        kernel.context = self.context
        give(out, self.machine.new(kernel))

    def ModuleUnload(self, handle):
        self.machine.drop(handle, Kernel).unload()

    def ModuleGetFunction(self, out, module, name):
        require(self.machine.get(module, Kernel).name == ctypes.string_at(name).decode())
        give(out, module)

    def FuncGetAttribute(self, out, which, function):
        require(int32(which) == 0)
        give(out, self.machine.get(function, Kernel).most_threads, ctypes.c_int)

    def FuncSetAttribute(self, function, which, value):
        require(int32(which) == 8 and int32(value) <= 227 << 10)
        self.machine.get(function, Kernel).most_shared = int32(value)

    def _launch(self, function, shape, shared, table):
        kernel = self.machine.get(function, Kernel)
        require(shared == kernel.most_shared)
        require(kernel.context == self.context, "INVALID_HANDLE")
        require(min(shape) > 0 and math.prod(shape[3:]) <= kernel.most_threads)
        require(max(shape[1:3]) < 1 << 16 and shape[5] <= 64)
        values = kernel.read(table)

        def run():
            self.machine.get(function, Kernel)
            for declared, value in zip(kernel.parameters[:-1], values, strict=False):
                handle = int.from_bytes(value, "little")
                if "*" in declared:
                    require(self.machine.holds(handle) and not handle % 16, "ILLEGAL_ADDRESS")
                    continue
                sampler = self.machine.get(handle, Sampler)
                suits = (type(sampler) is Surface) == ("Surface" in declared)
                require(suits and sampler.array.alive, "ILLEGAL_ADDRESS")
            kernel.run(values, shape)

        return run

    def LaunchKernel(self, function, x, y, z, width, height, depth, shared, stream, table, extra):
        shape = tuple(map(int32, (x, y, z, width, height, depth)))
        self.stream(stream).add(self._launch(function, shape, int32(shared), table))

    def _node(self, description):
        node = cu.CUDA_KERNEL_NODE_PARAMS(_ptr=description)
        shape = [
            getattr(node, f"{a}Dim{b}") for a, b in itertools.product(("grid", "block"), "XYZ")
        ]
        return self._launch(int(node.func), shape, node.sharedMemBytes, int(node.kernelParams))

    def GraphCreate(self, out, flags):
        give(out, self.machine.new(m.Graph()))

    def GraphAddKernelNode(self, out, graph, before, count, description):
        nodes = self.machine.get(graph, m.Graph).nodes
        require(not count, "NOT_SUPPORTED")
        nodes[handle := (graph << 20) + len(nodes)] = self._node(description)
        give(out, handle)

    def GraphAddDependencies(self, graph, earlier, later, edge, count):
        data = cu.CUgraphEdgeData(_ptr=edge)
        require(count == 1 and data.from_port == data.type and not data.to_port)
        ends = (ctypes.c_uint64.from_address(each).value for each in (earlier, later))
        self.machine.get(graph, m.Graph).edges.append(tuple(ends))

    def GraphInstantiateWithFlags(self, out, graph, flags):
        made = self.machine.get(graph, m.Graph)
        require(made.edges == list(itertools.pairwise(made.nodes)), "NOT_SUPPORTED")
        give(out, self.machine.new(m.Graph(dict(made.nodes))))

    def GraphExecKernelNodeSetParams(self, graph, node, description):
        require(node in self.machine.get(node >> 20, m.Graph).nodes)
        self.machine.get(graph, m.Graph).nodes[node] = self._node(description)

    def GraphLaunch(self, graph, stream):
        require(self.stream(stream).capture is None, "STREAM_CAPTURE_UNSUPPORTED")
        self.stream(stream).add(self.machine.get(graph, m.Graph).work())

    def GraphDestroy(self, graph):
        require(not any(each.capture for each in self.machine.streams), "NOT_PERMITTED")
        for destroy in self.machine.drop(graph, m.Graph).tokens:
            destroy()

    GraphExecDestroy = GraphDestroy

    def UserObjectCreate(self, out, argument, destructor, count, flags):
        require(int32(count) == int32(flags) == 1)
        destroy = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destructor)
        give(out, self.machine.new(functools.partial(destroy, argument)))

    def GraphRetainUserObject(self, graph, token, count, flags):
        require(int32(count) == int32(flags) == 1)
        self.machine.get(graph, m.Graph).tokens.append(self.machine.drop(token, functools.partial))
