"""Numba, made to compile each thing once. All use of its private parts is here, and is why its version is capped.

Numba optimises every function, gives it a Python wrapper and turns it into machine code, and then does it all again
inside each caller. Here a function is only translated, to a `_Part`. The rest is done for entry points alone.
"""

import gc
import inspect
import logging
import operator
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba import _dispatcher, _dynfunc, types
from numba.core import cgutils, compiler, config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.environment import Environment
from numba.core.ir_utils import find_const, guard
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate
from numba.core.untyped_passes import IRProcessing
from numba.extending import as_numba_type, intrinsic, lower_builtin

from driftwise import progress
from driftwise.numerics import code_cache
from driftwise.sources import source_digest

Types = tuple[Any, ...]

before_compiling: ContextVar[Callable[[], None] | None] = ContextVar("before_compiling", default=None)

_known_types: dict[object, Any] = {}
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DEBUG_NRT", "DEBUG_JIT", "USING_SVML", "OPT")


class _Part(JITCodeLibrary):  # type: ignore[misc]
    """A function and its callees in LLVM's language: tidied, but neither optimised nor runnable."""

    def add_ir_module(self, written: Any) -> None:
        module = llvm.parse_assembly(cgutils.normalize_ir_text(str(written)))
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, _pass_builder())
        self._final_module.link_in(module)

    def finalize(self) -> None:
        own = [each.name for each in self.get_defined_functions() if each.linkage == llvm.Linkage.external]
        for library in dict.fromkeys(self._linking_libraries):
            if library is not rtsys.library:  # an entry point takes that once
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        for name in own:
            self.get_function(name).linkage = "linkonce_odr"  # a caller may reach it by several paths
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module


@register_pass(mutates_CFG=False, analysis_only=False)
class _Squares(FunctionPass):  # type: ignore[misc]
    """Makes `x ** 2` a product. Numba makes it a loop, which stops SIMD around it unless loops are unrolled."""

    _name = "driftwise_squares"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for each in block.find_exprs("binop"):
                if each.fn is operator.pow and repr(guard(find_const, state.func_ir, each.rhs)) == "2":
                    each.fn, each.rhs = operator.mul, each.lhs
        return True


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Squares, IRProcessing)
        passes.finalize()
        return [passes]


class _MachineCode(NamedTuple):
    description: Any  # Numba's, of the function's name and types
    constants: list[Any]  # the Python objects that it uses
    object_file: bytes


class _Overload(NamedTuple):
    """As much of Numba's `CompileResult` as a dispatcher reads."""

    signature: Any
    entry_point: Callable[..., Any]
    objectmode: bool = False


class CompiledFunction(CPUDispatcher):  # type: ignore[misc]
    """What the decorators of `jit.py` return. It can be called from Python and from any Numba code."""

    deferred = False
    other_modules: tuple[str, ...] = ()  # whose code it calls without importing them

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._parts: dict[Types, tuple[Any, _Part]] = {}
        self._addresses: dict[Types, int] = {}

    @global_compiler_lock  # type: ignore[untyped-decorator]
    def compile(self, argument_types: Types) -> Any:
        """The entry point for calls from Python."""
        if argument_types not in self.overloads:
            code = self._machine_code(argument_types, wrapped=True)
            description = code.description
            address = _load(code, description.llvm_cpython_wrapper_name)
            environment = Environment.from_fndesc(description)
            environment.consts[:] = code.constants
            _codegen().set_env(description.env_name, environment)
            entry = _dynfunc.make_function(sys.modules[__name__], self.__name__, "", address, environment, ())
            self.add_overload(_Overload(description.restype(*argument_types), entry))
        return self.overloads[argument_types].entry_point

    @global_compiler_lock  # type: ignore[untyped-decorator]
    def address(self, *argument_types: Any) -> int:
        """The entry point for `call_at`."""
        if argument_types not in self._addresses:
            code = self._machine_code(argument_types, wrapped=False)
            self._addresses[argument_types] = _load(code, code.description.mangled_name)
        return self._addresses[argument_types]

    @cached_property
    def _numba_type_(self) -> Any:
        """Makes calls from compiled code use parts."""
        lower_builtin(self, types.VarArg(types.Any))(self._write_call)
        members = {"key": self, "generic": staticmethod(self._type_call)}
        return types.Function(type("Call", (AbstractTemplate,), members))

    def _type_call(self, given: Types, keywords: dict[str, Any]) -> Any:
        parameters, argument_types = self._compiler.fold_argument_types(given, keywords)
        if self.deferred:
            result = as_numba_type(inspect.signature(self.py_func).return_annotation or type(None))
        else:
            result = self._part(argument_types)[0].restype
        return result(*argument_types).replace(pysig=parameters)

    def _write_call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if self.deferred:
            find = partial(_address_of, f"{self.__module__}:{self.__qualname__}", signature)
            return _call(context, builder, _ask_once(context, builder, find), signature, arguments)
        description, part = self._part(signature.args)
        context.add_linking_libs([part])
        return context.call_internal(builder, description, signature, arguments)

    def _part(self, argument_types: Types) -> tuple[Any, _Part]:
        if argument_types not in self._parts:
            part, key = _Part(_codegen(), self.__qualname__), self._key("part", argument_types)
            if saved := key and code_cache.load(key):
                description, part._final_module = saved[0], llvm.parse_bitcode(saved[1])
                part._finalized = True
            else:
                contexts = self.typingctx, self.targetctx
                description = compiler.compile_extra(
                    *contexts, self.py_func, argument_types, None, self._flags(), {}, part, _Pipeline
                ).fndesc
                description.typemap = description.calltypes = None
                part.finalize()
                if key and _is_portable(part._final_module):
                    code_cache.save(key, (description, part._final_module.as_bitcode()))
            self._parts[argument_types] = description, part
        return self._parts[argument_types]

    def _machine_code(self, argument_types: Types, wrapped: bool) -> _MachineCode:
        key = self._key("wrapped" if wrapped else "bare", argument_types)
        if saved := key and code_cache.load(key):
            return _MachineCode(*saved)
        if key:
            _say_why_slow()
        if key and (prepare := before_compiling.get()):
            prepare()
        subject = (self.other_modules or [self.__module__])[0]
        with progress.task(f"Compiling {subject}", None), _without_garbage_collection():
            description, part = self._part(argument_types)
            module, environment = part._final_module.clone(), Environment.from_fndesc(description)
            if wrapped:
                module, body = self._wrapper(description, environment), module
                module.link_in(body)
            entry = description.llvm_cpython_wrapper_name if wrapped else description.mangled_name
            code = _MachineCode(description, list(environment.consts), _object_file(module, entry))
        if key and _is_portable(module):
            code_cache.save(key, code)
        return code

    def _wrapper(self, description: Any, environment: Any) -> Any:
        self.typingctx.refresh()
        self.targetctx.refresh()
        context, part = compiler._make_subtarget(self.targetctx, self._flags()), _Part(_codegen(), "wrapper")
        with context.push_code_library(part):
            context.create_cpython_wrapper(part, description, environment, None, release_gil=True)
        part.finalize()
        wrapper = part.get_function(description.llvm_cpython_wrapper_name)
        for attribute in ("noinline", "optnone"):  # it is long, and its time goes in the calls that it makes
            wrapper.add_function_attribute(attribute)
        return part._final_module

    def _flags(self) -> Any:
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        return flags

    def _key(self, kind: str, argument_types: Types) -> str:
        """All that can change the code, or "" where that is unknown, as it is for users' functions and types."""
        classes = [getattr(each, "instance_class", None) for each in _within(argument_types)]
        modules = {self.__module__, *self.other_modules, *(each.__module__ for each in classes if each)}
        takes_code = any(isinstance(each, types.Callable) for each in _within(argument_types))
        if (
            takes_code
            or self.py_func.__closure__
            or not all(str(each).startswith("driftwise.") for each in modules)
        ):
            return ""
        options = {name: sorted(v) if isinstance(v, set) else v for name, v in self.targetoptions.items()}
        place = self.__module__, self.__qualname__, self.py_func.__code__.co_firstlineno
        sources = source_digest(__name__, *sorted(modules))
        return repr((kind, place, options, [*map(str, argument_types)], classes, sources, _toolchain()))


def _within(given: Types) -> Iterator[Any]:
    for each in given:
        yield each
        if isinstance(each, types.BaseTuple | types.CPointer):
            yield from _within(each.types if isinstance(each, types.BaseTuple) else (each.dtype,))


def _toolchain() -> str:
    versions = sys.version, np.__version__, numba.__version__, llvmlite.__version__
    return repr((versions, _codegen().magic_tuple(), [getattr(config, name) for name in _SETTINGS]))


def _is_portable(module: Any) -> bool:
    """Whether it holds no address in this process."""
    return not any(each.name.startswith("numba.dynamic.globals") for each in module.global_variables)


def _codegen() -> Any:
    return cpu_target.target_context.codegen()


def _pass_builder() -> Any:
    tuning = llvm.create_pipeline_tuning_options(speed_level=int(config.OPT))
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    tuning.loop_unrolling = (
        False  # a quarter of the time, for loops that are vectorised and interleaved anyway
    )
    return llvm.create_pass_builder(_codegen()._tm, tuning)


def _object_file(module: Any, entry: str) -> bytes:
    rtsys.initialize(cpu_target.target_context)
    module.link_in(rtsys.library._get_module_for_linking(), preserve=True)
    module.verify()
    for function in module.functions:
        if function.name.startswith("_ZN") and not function.is_declaration:
            function.linkage = "external" if function.name == entry else "internal"
            if function.name != entry:
                # Optimising changes how it is called, and the loader would bind later code of that name to it.
                function.name = f"private.{function.name}"
    builder = _pass_builder()
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)
    return bytes(_codegen()._tm.emit_object(module))


def _load(code: _MachineCode, entry: str) -> int:
    rtsys.initialize(cpu_target.target_context)
    engine = _codegen()._engine._ee
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    return int(engine.get_function_address(entry))


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them for cycles takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _say_why_slow() -> None:
    logging.getLogger("driftwise").info("Compiling for this machine. Later runs skip this.")


def _address_of(name: str, signature: Any) -> int:
    function: CompiledFunction = pkgutil.resolve_name(name)
    return int(function.address(*signature.args))


def _ask_once(context: Any, builder: Any, find: Callable[[], int]) -> Any:
    """Write code that gets an address from Python the first time that it runs, and remembers it."""
    module = builder.module
    slot = cgutils.add_global_variable(module, cgutils.voidptr_t, module.get_unique_name("deferred"))
    slot.linkage, slot.initializer = "internal", cgutils.voidptr_t(None)
    with builder.if_then(cgutils.is_null(builder, builder.load(slot)), likely=False):
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        found = python.call_function_objargs(python.unserialize(python.serialize_object(find)), ())
        with builder.if_then(cgutils.is_null(builder, found), likely=False):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        builder.store(python.long_as_voidptr(found), slot)
        python.gil_release(lock)
    return builder.load(slot)


def _call(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    convention, types_of_call = context.call_conv, (signature.return_type, signature.args)
    function = builder.bitcast(address, ir.PointerType(convention.get_function_type(*types_of_call)))
    status, result = convention.call_function(builder, function, *types_of_call, arguments)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return result


@intrinsic  # type: ignore[untyped-decorator]
def call_at(_: Any, address: Any, arguments: Any) -> Any:
    """In compiled code, call the function at `address`, which returns nothing, with a tuple of arguments."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        return _call(
            context, builder, pointer, types.none(*arguments), cgutils.unpack_tuple(builder, values[1])
        )

    return types.none(types.intp, arguments), write


@intrinsic  # type: ignore[untyped-decorator]
def on_stack(_: Any, value: Any) -> Any:
    """In compiled code, a pointer to a copy of `value`, which lasts until the function returns."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, context.get_value_as_data(builder, value, values[0]))

    return types.CPointer(value)(value), write


@intrinsic  # type: ignore[untyped-decorator]
def copy_to(_: Any, address: Any, value: Any) -> Any:
    """In compiled code, write `value` where a pointer to its type can read it. That takes `size_of` its type."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_data_type(value).as_pointer())
        context.pack_value(builder, value, values[1], pointer)
        return context.get_dummy_value()

    return types.none(types.intp, value), write


@intrinsic  # type: ignore[untyped-decorator]
def value_at(_: Any, pointer: Any) -> Any:
    """In compiled code, what a pointer points to. Numba's own `pointer[0]` fails on tuples that hold a bool."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, values[0])

    return pointer.dtype(pointer), write


def type_of(value: object) -> Any:
    """As `numba.typeof`, which takes as long as a short backtest."""
    try:
        key = type(value), _dispatcher.compute_fingerprint(value)
    except (NotImplementedError, ValueError):  # only arrays, numbers and tuples have one
        return numba.typeof(value)
    if key not in _known_types:
        _known_types[key] = numba.typeof(value)
    return _known_types[key]


def size_of(numba_type: Any) -> int:
    context = cpu_target.target_context
    try:
        return int(context.get_abi_sizeof(context.get_data_type(numba_type)))
    except KeyError:  # text and lists are known only once the whole compiler is ready, which takes a while
        context.refresh()
        return int(context.get_abi_sizeof(context.get_data_type(numba_type)))
