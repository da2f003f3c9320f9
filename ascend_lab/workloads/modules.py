"""`from_module`: the Conv3d calls of a PyTorch module. PyTorch is imported only here, and only when this is used."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ascend_lab._util.arguments import a_type, dtype_name, flag, wholes
from ascend_lab._util.units import counted
from ascend_lab._util.warning import warn
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError, AscendLabError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.conv3d import Conv3d

_SHARED = ("input", "weight", "bias", "stride", "padding", "dilation")
_GENERAL = (*_SHARED, "transposed", "output_padding", "groups")
_ARGUMENTS = {"conv3d": (*_SHARED, "groups"), "convolution": _GENERAL, "_convolution": _GENERAL}  # by function


def from_module(
    module: Any,
    input_shape: Iterable[int],
    dtype: Any = None,
    *,
    call: Callable[[Any, Any], object] | None = None,
    hf32: bool = True,
) -> Workload:
    """The distinct 3-D convolutions of one forward pass, as the operator receives them, with their counts of calls.

    A copy of the module runs on PyTorch's meta device, so no weight is copied and nothing is computed. `dtype`
    replaces the weights' own. `call(module, x)` runs something other than `module(x)`, such as `module.decode(x)`.
    Float32 layers use HF32, as in torch_npu; pass `hf32=False` if you turn that off.

    Transposed convolutions run on another operator, which is not modelled. A warning names them.
    """
    try:
        import torch
    except ImportError:
        raise ArgumentError("from_module needs PyTorch. Install it with `pip install torch`.") from None
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(f"from_module takes a torch.nn.Module, not {a_type(module)}.")
    shape, hf32 = wholes("input_shape", input_shape), flag("hf32", hf32)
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
    transposed: Counter[str] = Counter()

    class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **kwargs or {})
            kind = getattr(function, "__name__", "").partition(".")[0]  # torch.ops adds the overload's name
            given = dict(zip(_ARGUMENTS.get(kind, ()), args, strict=False)) | (kwargs or {})
            is_3d, place = kind in _ARGUMENTS and given["weight"].ndim == 5, running[-1] or type(module).__name__
            if kind == "conv_transpose3d" or (is_3d and given.get("transposed")):
                transposed[place] += 1
            elif is_3d:
                problem = _problem(given, dtype, hf32)
                calls[problem] += 1
                names.setdefault(problem, place)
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
    if transposed:
        left_out = (
            f"{counted(transposed.total(), 'call')} of ConvTranspose3d, in {', '.join(transposed)}. "
            "A transposed convolution runs on another operator, which is not modelled."
        )
        if not calls:
            raise ArgumentError(f"{type(module).__name__} made no Conv3d call. It made {left_out}")
        warn(f"The workload leaves out {left_out}", stacklevel=2)
    if not calls:
        raise ArgumentError(f"{type(module).__name__} made no 3-D convolution. Another of its methods may: use call=.")
    return Workload(tuple(calls), tuple(names.values()), tuple(calls.values())).named_apart()


def _problem(given: dict[str, Any], dtype: Any, hf32: bool) -> Conv3d:
    x, weight = given["input"], given["weight"]
    options = {
        name: value[0] if isinstance(value, tuple | list) and len(value) == 1 else value
        for name, value in given.items()
        if name in ("stride", "padding", "dilation", "groups")
    }
    options |= {"bias": given.get("bias") is not None, "dtype": dtype_name(dtype or weight.dtype), "hf32": hf32}
    shape = (1, *x.shape)[-5:]  # PyTorch also takes a single item, without its batch
    return Conv3d(shape, weight.shape[0], weight.shape[2:], **options)
