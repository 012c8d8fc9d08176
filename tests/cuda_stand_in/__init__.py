"""A stand-in for CUDA's runtime, driver and cuBLAS, under the real CuPy.

    python -m cuda_stand_in check cupy      runs a nunn command on it, from the folder `tests`

Memory is the host's, and kernels are compiled by NVRTC for its complaints and by g++ to run. A
stream does nothing until something waits for it, so a missing wait gives stale numbers. It shows
nothing of speed, and cannot run CuPy's own kernels, such as `astype`.
"""

import ctypes
import os
import re
import sys
import threading
import traceback
from ctypes import c_char_p, c_int, c_size_t, c_void_p, py_object, pythonapi
from importlib import import_module

NOT_SUPPORTED, FAILED = 801, 999
MODULES = ["cuda.bindings.cyruntime", "cuda.bindings.cydriver", "nvmath.bindings.cycublas"]

_one_call_at_a_time = threading.RLock()  # kernels run on fibers that are global

pythonapi.PyCapsule_GetName.argtypes, pythonapi.PyCapsule_GetName.restype = [py_object], c_char_p
pythonapi.PyCapsule_New.argtypes = [c_void_p, c_char_p, c_void_p]
pythonapi.PyCapsule_New.restype = py_object


def _argument_type(declared):
    """Whatever is not a pointer, a size or a handle is an int."""
    is_wide = re.search(r"\*|size_t|long|Handle|cuda\w+_t|CU(?!\w+_)", declared)
    return c_size_t if is_wide else c_int


def _capsule(name, signature, function):
    """A C function of that signature. It gives 0 unless `function` gives another status."""
    declared = [
        each for each in signature.decode().partition("(")[2][:-1].split(", ") if each != "void"
    ]

    def call(*arguments, lock=_one_call_at_a_time):  # globals are gone while Python ends
        if function is None:
            print(f"The stand-in has no {name}", file=sys.stderr)
            return NOT_SUPPORTED
        try:
            with lock:
                return function(*arguments) or 0
        except Exception:
            traceback.print_exc()
            return FAILED

    callback = ctypes.CFUNCTYPE(c_size_t, *map(_argument_type, declared))(call)
    pythonapi.Py_IncRef(py_object((callback, signature)))  # CuPy calls some while Python ends
    return pythonapi.PyCapsule_New(ctypes.cast(callback, c_void_p), signature, None)


def install():
    """Before CuPy is imported, since it takes each function's address then."""
    from cuda_stand_in.device import Device

    assert "cupy" not in sys.modules
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    device = Device()
    for module in map(import_module, MODULES):
        for name, old in module.__pyx_capi__.items():
            function = getattr(device, name.removesuffix("_v2"), None)
            module.__pyx_capi__[name] = _capsule(name, pythonapi.PyCapsule_GetName(old), function)

    from cuda import pathfinder

    load = pathfinder.load_nvidia_dynamic_lib
    pathfinder.load_nvidia_dynamic_lib = lambda name: None if "cublas" in name else load(name)

    from cupy.cuda import compiler

    compile_module = compiler._compile_module_with_cache

    def noting_the_source(source, *arguments, **options):
        device.source = source
        return compile_module(source, *arguments, **options)

    compiler._compile_module_with_cache = noting_the_source
    return device
