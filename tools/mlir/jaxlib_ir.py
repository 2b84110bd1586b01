"""jaxlib's own parser, passes and printer."""

from typing import Any

from jax._src.interpreters import mlir
from jaxlib.mlir import ir, passmanager

ParseError: type[Exception] = ir.MLIRError


def new_context() -> Any:
    context = mlir.make_ir_context()
    context.allow_unregistered_dialects = True
    return context


def parse(text: str, context: Any) -> Any:
    return ir.Module.parse(text, context)


def canonicalize(module: Any) -> None:
    pipeline = passmanager.PassManager.parse("builtin.module(canonicalize)", module.context)
    pipeline.run(module.operation)


def write(module: Any, generic: bool = False, locations: bool = False) -> str:
    operation = module.operation
    return str(operation.get_asm(print_generic_op_form=generic, enable_debug_info=locations))
