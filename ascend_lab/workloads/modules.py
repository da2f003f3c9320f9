"""`from_module`: the Conv3d calls of a PyTorch module. PyTorch is imported only here, and only when this is used."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ascend_lab.analysis.workload import Workload
from ascend_lab.arguments import a_type, dtype_name, wholes
from ascend_lab.errors import ArgumentError, AscendLabError
from ascend_lab.kernels.conv3d import Conv3d
from ascend_lab.kernels.protocol import Problem

_ARGUMENTS = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")


def from_module(
    module: Any, input_shape: Iterable[int], dtype: Any = None, *, call: Callable[[Any, Any], object] | None = None
) -> Workload:
    """The distinct 3-D convolutions of one forward pass, as the operator receives them, with their counts of calls.

    A copy of the module runs on PyTorch's meta device, so no weight is copied and nothing is computed. `dtype`
    replaces the weights' own. `call(module, x)` runs something other than `module(x)`, such as `module.decode(x)`.
    """
    try:
        import torch
    except ImportError:
        raise ArgumentError("from_module needs PyTorch. Install it with `pip install torch`.") from None
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(f"from_module takes a torch.nn.Module, not {a_type(module)}.")
    shape = wholes("input_shape", input_shape)
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise ArgumentError("TorchScript hides its calls. Pass the module as it was before torch.jit.")
    # weight_norm keeps its weight as a plain attribute.
    loose = (each for part in module.modules() for each in vars(part).values() if isinstance(each, torch.Tensor))
    tensors = list(itertools.chain(module.parameters(), module.buffers(), loose))
    try:
        shapes_only = {id(tensor): torch.empty_like(tensor, device="meta") for tensor in tensors}
        shapes_only |= {id(each): torch.nn.Parameter(shapes_only[id(each)], False) for each in module.parameters()}
        ghost, running = copy.deepcopy(module, shapes_only), [""]
    except (ValueError, RuntimeError, TypeError) as error:
        raise ArgumentError(f"The module cannot be copied without its weights: {error}") from error
    for name, part in ghost.named_modules():
        part.register_forward_pre_hook(lambda *_, name=name: running.append(name))
        part.register_forward_hook(lambda *_: running.__delitem__(-1))
    calls: Counter[Problem] = Counter()
    names: dict[Problem, str] = {}

    class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **kwargs or {})
            if function is torch.conv3d:
                problem = _problem(dict(zip(_ARGUMENTS, args, strict=False)) | (kwargs or {}), dtype)
                calls[problem] += 1
                names.setdefault(problem, running[-1] or type(module).__name__)
            return result

    own_dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.float32)
    try:
        with torch.no_grad(), torch.device("meta"), Recorder():
            x = torch.empty(shape, dtype=own_dtype)
            call(ghost, x) if call else ghost(x)
    except AscendLabError as refusal:
        refusal.args = (f"{running[-1] or 'The module'}: {refusal}",)
        raise
    except Exception as error:  # the user's own forward pass
        place = f" in {running[-1]}" if running[-1] else ""
        raise ArgumentError(f"The module fails{place} on shapes alone, with an input of {shape}: {error}") from error
    if not calls:
        raise ArgumentError(f"{type(module).__name__} made no 3-D convolution. Another of its methods may: use call=.")
    return Workload(tuple(calls), tuple(names.values()), tuple(calls.values())).named_apart()


def _problem(given: dict[str, Any], dtype: Any) -> Conv3d:
    x, weight = given.pop("input"), given.pop("weight")
    options = {
        name: value[0] if isinstance(value, tuple | list) and len(value) == 1 else value
        for name, value in given.items()
    }
    options["bias"] = options.get("bias") is not None
    shape = (1, *x.shape)[-5:]  # PyTorch also takes a single item, without its batch
    return Conv3d(shape, weight.shape[0], weight.shape[2:], dtype=dtype_name(dtype or weight.dtype), **options)
