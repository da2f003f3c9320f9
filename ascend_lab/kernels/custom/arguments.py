"""The tensors and tensor lists of a user's kernel, from what the user gives or a study holds."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import a_type
from ascend_lab._util.documents import table_of
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.kernels.tensors.flat import flat_shape
from ascend_lab.kernels.tensors.lists import member_names
from ascend_lab.kernels.tensors.spec import TensorSpec, as_array

_MEMBERS_DESCRIBED = 3


def list_lengths(groups: Iterable[Mapping[str, Any]], parameters: Collection[str]) -> dict[str, int]:
    """Of the tensor lists among these arguments. A list of numbers, even a nested one, is one tensor."""
    lengths: dict[str, int] = {}
    for name, given in (pair for group in groups for pair in group.items()):
        if not isinstance(given, list | tuple):
            continue
        if not given:
            raise ProblemError(f"{name} is an empty list. A tensor list needs at least one tensor.")
        if any(isinstance(each, TensorSpec) or getattr(each, "ndim", 0) for each in given):
            lengths.setdefault(name, len(given))
            if taken := [member for member in member_names(name, len(given)) if member in parameters]:
                raise ProblemError(f"{taken[0]} is the name of a tensor in the list {name}. Rename that parameter.")
    return lengths


def spec_and_values(name: str, given: Any) -> tuple[TensorSpec, bytes | None]:
    if isinstance(given, TensorSpec):
        return given, None
    array = as_array(name, given)
    return TensorSpec(array.shape, array.dtype.name, getattr(given, "dims", ())), array.tobytes()


def described(given: TensorSpec | list[TensorSpec]) -> str:
    """For a title. A long list is cut short."""
    if isinstance(given, TensorSpec):
        return f"{'×'.join(map(str, given.shape))} {given.dtype}"
    more = [f"and {len(given) - _MEMBERS_DESCRIBED} more"] if len(given) > _MEMBERS_DESCRIBED else []
    return f"[{', '.join([*map(described, given[:_MEMBERS_DESCRIBED]), *more])}]"


def tensor_from_table(name: str, given: object) -> Any:
    """Or a tensor list, from a list of tables."""
    if isinstance(given, list):
        return list(map(tensor_from_table, member_names(name, len(given)), given))
    table = table_of(name, given, ("shape", "dtype", "dims", "scale", "values"), ("shape", "dtype"))
    try:
        spec = TensorSpec(**{key: value for key, value in table.items() if key != "values"})
        if "values" not in table:
            return spec
        return xr.DataArray(np.array(table["values"], spec.numpy_dtype).reshape(spec.shape), dims=spec.dims)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"The tensor {name} cannot be made: {error}") from None


def checked_spec(name: str, spec: object) -> TensorSpec:
    if not isinstance(spec, TensorSpec):
        raise ProblemError(f"{name} must be described by a TensorSpec, not {a_type(spec)}.")
    shape = flat_shape(spec.shape)
    if spec.shape and len(spec.dims) != len(shape):
        raise ProblemError(f"{name} has shape {shape} but dims {spec.dims}.")
    return TensorSpec(shape, spec.numpy_dtype.name, spec.dims, spec.scale)


def with_own_dims(specs: dict[str, TensorSpec]) -> dict[str, TensorSpec]:
    """In a Dataset a dimension has one size, so a tensor that disagrees with an earlier one gets its own names."""
    sizes: dict[str, int] = {}
    return {
        name: dataclasses.replace(
            spec,
            dims=tuple(
                dim if sizes.setdefault(dim, size) == size else f"{name}_{dim}"
                for dim, size in zip(spec.dims, spec.shape, strict=True)
            ),
        )
        for name, spec in specs.items()
    }
