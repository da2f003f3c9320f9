"""A kernel argument that is a list of tensors, and the description of one of them."""

import operator
from collections.abc import Iterable, Iterator, MutableSequence
from typing import Any, overload

from ascend_lab._util.arguments import a_type
from ascend_lab._util.units import counted
from ascend_lab.runtime.launch_log import KernelFault
from ascend_lab.runtime.tensor import GlobalTensor


class TensorDesc:
    """The shape and the data of one tensor of a list. `ListTensorDesc.get_desc` fills it in."""

    def __init__(self) -> None:
        self._tensor: GlobalTensor | None = None
        self._index = 0
        self._shape_room: MutableSequence[int] | None = None

    def set_shape_addr(self, shape: MutableSequence[int]) -> None:
        """Gives `get_desc` room for the shape, such as `[0] * 8`."""
        self._shape_room = shape

    def get_dim(self) -> int:
        """The number of dimensions."""
        return 0 if self._tensor is None else len(self._tensor.shape)

    def get_index(self) -> int:
        """The tensor's place in its list."""
        return self._index

    def get_shape(self, offset: int) -> int:
        """The extent of one dimension."""
        tensor = self.get_data_ptr()
        if not 0 <= operator.index(offset) < len(tensor.shape):
            has = counted(len(tensor.shape), "dimension")
            raise KernelFault(f"GetShape({offset}): {tensor.buffer.name} has {has}. Keep the offset below get_dim().")
        return tensor.shape[offset]

    def get_data_ptr(self) -> GlobalTensor:
        """The tensor itself, since the runtime has no pointers."""
        if self._tensor is None:
            raise KernelFault("This TensorDesc describes no tensor yet. Pass it to get_desc of a tensor list first.")
        return self._tensor

    def get_data_obj(self) -> GlobalTensor:
        """The tensor."""
        return self.get_data_ptr()

    def _describe(self, tensor: GlobalTensor, index: int) -> None:
        self._tensor, self._index = tensor, index
        room, rank = self._shape_room, len(tensor.shape)
        if room is not None and len(room) >= rank:
            room[:rank] = tensor.shape
            return
        message = (
            f"GetDesc writes the {counted(rank, 'extent')} of {tensor.buffer.name}, but the TensorDesc has room for "
            f"{0 if room is None else len(room)}. Call desc.set_shape_addr([0] * {rank}) first."
        )
        tensor.core.log.report("error", "misuse", message)


class ListTensorDesc:
    """A list of tensors in global memory. A kernel gets one for each argument that was given as a list.

    It also works as a Python sequence of `GlobalTensor`: `len(xs)`, `xs[0]`, `for x, y in zip(xs, ys)`.
    Reading the list itself adds nothing to the predicted time.
    """

    def __init__(self, data: Iterable[GlobalTensor] = ()) -> None:
        self.init(data)

    def init(self, data: Iterable[GlobalTensor]) -> None:
        """Takes the kernel's argument."""
        if not isinstance(data, Iterable):
            raise KernelFault(
                f"ListTensorDesc takes a tensor list, not {a_type(data)}. Give `problem` a list for this argument."
            )
        self._tensors = tuple(data)

    def get_size(self) -> int:
        """The number of tensors."""
        return len(self._tensors)

    def get_data_ptr(self, index: int, *, dtype: Any = None) -> GlobalTensor:
        """One tensor, with elements of `dtype` if that is given."""
        if not 0 <= operator.index(index) < len(self):
            message = f"The list has {counted(len(self), 'tensor')}, so it has no index {index}."
            raise KernelFault(f"{message} Use an index from 0 to get_size() - 1.", "out_of_bounds_read")
        return self._tensors[index] if dtype is None else self._tensors[index].reinterpret_cast(dtype)

    def get_desc(self, desc: TensorDesc | int | None = None, index: int | None = None) -> TensorDesc:
        """Fills in `desc` for the tensor at `index`, and returns it. `get_desc(index)` makes a new one."""
        if not isinstance(desc, TensorDesc) and (desc is None or index is None):
            index, desc = index if desc is None else desc, None
        if index is None or not isinstance(desc, TensorDesc | None):
            raise KernelFault("GetDesc takes (desc, index), or only the index.")
        tensor = self.get_data_ptr(index)
        if desc is None:
            desc = TensorDesc()
            desc.set_shape_addr([0] * len(tensor.shape))
        desc._describe(tensor, index)
        return desc

    def __len__(self) -> int:
        return len(self._tensors)

    def __iter__(self) -> Iterator[GlobalTensor]:
        return iter(self._tensors)

    @overload
    def __getitem__(self, index: int) -> GlobalTensor: ...
    @overload
    def __getitem__(self, index: slice) -> "ListTensorDesc": ...
    def __getitem__(self, index: int | slice) -> "GlobalTensor | ListTensorDesc":
        if isinstance(index, slice):
            return ListTensorDesc(self._tensors[index])
        return self.get_data_ptr(index + len(self) if -len(self) <= index < 0 else index)

    def __repr__(self) -> str:
        return f"ListTensorDesc({', '.join(tensor.buffer.name for tensor in self)})"
