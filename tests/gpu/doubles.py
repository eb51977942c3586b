"""CUDA and TensorRT on a CPU. Names, signatures and enums come from the real bindings.

Work on the stream is put off until someone waits for it, and fresh memory is garbage, so a missing wait or copy shows.
Kernels are the real source, compiled for the host.
"""

import ctypes
import subprocess
import threading
from collections import deque
from types import SimpleNamespace
from unittest.mock import create_autospec

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

HOST_PRELUDE = """
#include <math.h>
#define __device__
#define __global__
static struct { int x; } blockIdx, blockDim, threadIdx;
"""
HOST_LAUNCHER = """
extern "C" void launch(void (*kernel)(Job), int blocks, int threads, const Job *job) {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(*job);
}
extern "C" int job_size() { return sizeof(Job); }
"""


def compile_for_host(source, folder):
    library = folder / "kernels.so"
    command = ["g++", "-O2", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=HOST_PRELUDE + source + HOST_LAUNCHER, text=True, check=True)
    return ctypes.CDLL(str(library))


def array_at(address, shape):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), tuple(shape))


def half_precision_session(model):
    """A session that rounds every FP16 tensor to FP16, overflow included.

    Given the FP16 graph itself, ONNX Runtime's CPU provider would quietly keep most tensors in FP32.
    """
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    halves = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    nodes = []
    for original in graph.node:
        node = helper.make_node("Identity", original.input, original.output) if original.op_type == "Cast" else original
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in halves:
                node.output[index] = f"{name}/exact"
                nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/rounded"], to=TensorProto.FLOAT16))
                # Reshaping keeps the optimiser from cancelling the two casts.
                nodes.append(helper.make_node("Shape", [f"{name}/exact"], [f"{name}/shape"]))
                nodes.append(helper.make_node("Reshape", [f"{name}/rounded", f"{name}/shape"], [f"{name}/kept"]))
                nodes.append(helper.make_node("Cast", [f"{name}/kept"], [name], to=TensorProto.FLOAT))
    weights = [
        numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name)
        if tensor.data_type == TensorProto.FLOAT16
        else tensor
        for tensor in graph.initializer
    ]
    rounding = helper.make_graph(nodes, "rounding", list(graph.input), list(graph.output), weights)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    rebuilt = helper.make_model(rounding, opset_imports=model.opset_import, ir_version=model.ir_version)
    return onnxruntime.InferenceSession(rebuilt.SerializeToString(), options, providers=["CPUExecutionProvider"])


class CudaDouble:
    """Stands in for ``cuda.bindings.driver``. ``failing`` maps a function's name to the status that it returns."""

    def __init__(self, real, kernels):
        self._real, self._kernels = real, kernels
        self.gpu_name = b"Orin"
        self.integrated, self.processors, self.memory = False, 8, 15 * 2**30
        self.failing = {}
        self.threads = set()
        self.held = {}
        self.graph_launches = 0
        self._queue, self._recording = deque(), None
        self._contexts = {}

    def __getattr__(self, name):
        real = getattr(self._real, name)
        if not name.startswith("cu"):
            return real
        behaviour = getattr(self, f"_{name}")

        def checked(*arguments):
            if not name.startswith(("cuInit", "cuDevice", "cuCtx")):
                self.threads.add(threading.get_ident())
                if not self._contexts.get(threading.get_ident()):
                    return (self._real.CUresult.CUDA_ERROR_INVALID_CONTEXT,)
            if name in self.failing:
                return (self.failing[name],)
            result = behaviour(*arguments)
            return (self._real.CUresult.CUDA_SUCCESS, *([] if result is None else [result]))

        function = create_autospec(real, side_effect=checked)
        function.__name__ = name
        setattr(self, name, function)
        return function

    @property
    def busy(self):
        return bool(self._queue)

    def enqueue(self, work):
        (self._queue if self._recording is None else self._recording).append(work)

    def _hold(self, thing):
        handle = thing.ctypes.data if isinstance(thing, np.ndarray) else id(thing)
        self.held[handle] = thing
        return handle

    def _release(self, handle):
        del self.held[int(handle)]

    _cuMemFree = _cuMemFreeHost = _cuEventDestroy = _cuStreamDestroy = _release
    _cuModuleUnload = _cuGraphDestroy = _cuGraphExecDestroy = _release

    def _cuInit(self, flags):
        pass

    def _cuDeviceGet(self, ordinal):
        return self._real.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return (self.gpu_name + b"\0").ljust(length)

    def _cuDeviceGetAttribute(self, attribute, device):
        if attribute.name.endswith("INTEGRATED"):
            return int(self.integrated)
        if attribute.name.endswith("MULTIPROCESSOR_COUNT"):
            return self.processors
        return 8 if attribute.name.endswith("MAJOR") else 7

    def _cuDeviceTotalMem(self, device):
        return self.memory

    def _cuDevicePrimaryCtxRetain(self, device):
        return self._real.CUcontext(1)

    def _cuCtxSetCurrent(self, context):
        self._contexts[threading.get_ident()] = int(context)

    def _cuStreamCreate(self, flags):
        return self._real.CUstream(self._hold(object()))

    def _cuMemAlloc(self, size):
        return self._real.CUdeviceptr(self._cuMemHostAlloc(size, 0))

    def _cuMemHostAlloc(self, size, flags):
        return self._hold(np.full(size, 0xFF, np.uint8))

    def _cuMemsetD8Async(self, address, value, size, stream):
        self.enqueue(lambda: ctypes.memset(address, value, size))

    def _copy(self, target, source, size, stream):
        for address in (target, source):
            blocks = (block for block in self.held.values() if isinstance(block, np.ndarray))
            assert any(0 <= address - block.ctypes.data <= block.size - size for block in blocks), "out of bounds"
        self.enqueue(lambda: ctypes.memmove(target, source, size))

    _cuMemcpyHtoDAsync = _cuMemcpyDtoHAsync = _cuMemcpyDtoDAsync = _copy

    def _cuEventCreate(self, flags):
        return self._real.CUevent(self._hold(lambda: None))

    def _cuEventRecord(self, event, stream):
        self.enqueue(self.held[int(event)])

    def _cuEventSynchronize(self, event):
        while self.held[int(event)] in self._queue:
            self._queue.popleft()()

    def _cuStreamSynchronize(self, stream):
        while self._queue:
            self._queue.popleft()()

    def _cuModuleLoadData(self, image):
        assert image.startswith(b"\x7fELF")
        return self._real.CUmodule(self._hold(object()))

    def _cuModuleGetFunction(self, module, name):
        return getattr(self._kernels, name.decode())

    def _cuLaunchKernel(self, kernel, blocks, _y, _z, threads, _ty, _tz, shared, stream, parameters, extra):
        (job,), kinds = parameters
        assert kinds == (None,) and ctypes.sizeof(job) == self._kernels.job_size()
        copy = type(job).from_buffer_copy(job)
        self.enqueue(lambda: self._kernels.launch(kernel, blocks, threads, ctypes.byref(copy)))

    def _cuStreamBeginCapture(self, stream, mode):
        self._recording = []

    def _cuStreamEndCapture(self, stream):
        graph, self._recording = self._recording, None
        return self._real.CUgraph(self._hold(graph))

    def _cuGraphInstantiate(self, graph, flags):
        return self._real.CUgraphExec(self._hold(list(self.held[int(graph)])))

    def _cuGraphLaunch(self, executable, stream):
        self.graph_launches += 1
        self._queue.extend(self.held[int(executable)])


class TensorRTDouble:
    """Stands in for the ``tensorrt`` module. An engine is the ONNX graph, after the version that built it.

    ``spoil(is_half, outputs)`` may change what a model's engine computes, and ``spoil_cleaner`` a cleaner's.
    """

    def __init__(self, real, cuda, name="tensorrt", version="10.3.0"):
        self._real, self._cuda = real, cuda
        self.__name__, self.__version__ = name, version
        self.builds = self.loads = 0
        self.compiled_shapes, self.strategies, self.load_warning = [], [], None
        self.refused_plans = 0
        self.spoil = self.spoil_cleaner = lambda is_half, outputs: None
        self.while_building = lambda monitor: True
        self.ILogger, self.IProgressMonitor = real.ILogger, real.IProgressMonitor
        self.ComputeCapability = real.ComputeCapability
        self.NetworkDefinitionCreationFlag = real.NetworkDefinitionCreationFlag
        self.DynamicShapesKernelSpecializationStrategy = real.DynamicShapesKernelSpecializationStrategy
        self.flags_set = []

    @property
    def BuilderFlag(self):
        """TensorRT proper has only what every supported release has."""
        flags = self._real.BuilderFlag
        return flags if self.__name__ == "tensorrt_rtx" else SimpleNamespace(TF32=flags.TF32)

    def _instance(self, kind, **behaviours):
        instance = create_autospec(getattr(self._real, kind), spec_set=True, instance=True)
        for method, behaviour in behaviours.items():
            getattr(instance, method).side_effect = behaviour
        return instance

    def Builder(self, logger):
        def create_network(flags):
            assert flags == 1 << int(self.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
            return []

        def build(network, config):
            self.builds += 1
            if not self.while_building(config.progress_monitor):
                return None
            return memoryview(self.__version__.encode() + b"\n" + network[0])

        return self._instance(
            "Builder",
            create_network=create_network,
            create_builder_config=lambda: self._instance("IBuilderConfig", set_flag=self.flags_set.append),
            create_optimization_profile=lambda: self._instance("IOptimizationProfile"),
            build_serialized_network=build,
        )

    def OnnxParser(self, network, logger):
        return self._instance("OnnxParser", parse=lambda graph: network.append(graph) or True)

    def Runtime(self, logger):
        def deserialize(plan):
            version, _, graph = plan.partition(b"\n")
            if self.refused_plans or version.decode() != self.__version__:
                self.refused_plans -= 1
                logger.log(self.ILogger.Severity.ERROR, "Serialization assertion failed")
                return None
            if self.load_warning:
                logger.log(self.ILogger.Severity.WARNING, self.load_warning)
            self.loads += 1
            model = onnx.load_from_string(graph)
            return self._instance(
                "ICudaEngine",
                create_execution_context=lambda config=None: self._context(model, config),
                create_runtime_config=self._runtime_config,
            )

        return self._instance("Runtime", deserialize_cuda_engine=deserialize)

    def _runtime_config(self):
        """Its cache lists the shapes that it has kernels for."""
        assert self.__name__ == "tensorrt_rtx"
        known = bytearray()
        cache = self._instance(
            "IRuntimeCache",
            serialize=lambda: memoryview(bytes(known)),
            deserialize=lambda blob: known.extend(blob) or True,
        )
        config = self._instance("IRuntimeConfig", create_runtime_cache=lambda: cache)
        config.get_runtime_cache.side_effect = lambda: config.set_runtime_cache.call_args.args[0]
        return config

    def _compile(self, config, shapes):
        self.strategies.append(config.dynamic_shapes_kernel_specialization_strategy)
        cache, name = config.get_runtime_cache(), repr(shapes).encode()
        if name not in bytes(cache.serialize()):
            self.compiled_shapes.append(name)
            cache.deserialize(name)

    def _context(self, model, config):
        is_half = any(tensor.data_type == TensorProto.FLOAT16 for tensor in model.graph.initializer)
        session, tensors = half_precision_session(model), {}
        shapes = {tensor.name: tensor.shape for tensor in (*session.get_inputs(), *session.get_outputs())}

        def set_shape(name, shape):
            shapes.update(dict.fromkeys(shapes, shape))  # A cleaner's output has its input's shape.
            return True

        def set_address(name, address):
            tensors[name] = array_at(address, shapes[name])
            return True

        def run():
            names = [tensor.name for tensor in session.get_outputs()]
            inputs = {tensor.name: tensors[tensor.name] for tensor in session.get_inputs()}
            outputs = dict(zip(names, session.run(names, inputs), strict=True))
            (self.spoil_cleaner if "refined" in outputs else self.spoil)(is_half, outputs)
            for name, values in outputs.items():
                tensors[name][:] = values

        def execute(stream):
            assert stream in self._cuda.held and set(tensors) == set(shapes)
            if config:
                self._compile(config, shapes)
            self._cuda.enqueue(run)
            return True

        return self._instance(
            "IExecutionContext", set_input_shape=set_shape, set_tensor_address=set_address, execute_async_v3=execute
        )
