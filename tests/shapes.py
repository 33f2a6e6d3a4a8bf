"""The checker that jaxtyping's import hook applies to `models` and `ops` in the tests.

Unlike a general type checker it looks only at arrays, and takes NumPy's in place of JAX's.
"""

import functools
import inspect
import types
import typing

import jaxtyping


def check_on_import(*packages):
    jaxtyping.install_import_hook(packages, f"{__name__}.checked")


def checked(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if hasattr(value, "shape") or isinstance(value, tuple):
                _check(name, value, signature.parameters[name].annotation)
        result = function(*args, **kwargs)
        _check("the result", result, signature.return_annotation)
        return result

    return wrapper


def _check(name, value, annotation):
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        for part in parts:
            _check(name, value, part)
    elif origin is tuple and isinstance(value, tuple):
        for item, part in zip(value, parts, strict=False):
            _check(name, item, part)
    elif hasattr(annotation, "dim_str"):
        if hasattr(value, "shape") and not isinstance(value, _of_any_library(annotation)):
            raise TypeError(f"{name} is {value.dtype}{list(value.shape)}, not {annotation}.")
    elif hasattr(annotation, "_fields") and type(value) is annotation:
        with jaxtyping.jaxtyped("context"):  # A named tuple's axes have names of their own.
            for field, part in annotation.__annotations__.items():
                _check(f"{name}.{field}", getattr(value, field), part)


@functools.cache
def _of_any_library(annotation):
    return annotation.dtype[typing.Any, annotation.dim_str]
