"""Conv3d's packed tensors in PyTorch's axes, and the input window of a part of the output."""

from collections.abc import Iterator

from ascend_lab.kernels.base.geometry import CENTRE, PADDING, WINDOW, Geometry, Ranges, TensorAxes
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.shape import ACTIVATION_DIMS

_NDC1HWC0 = dict(zip(ACTIVATION_DIMS, ((0,), (2, 5), (1,), (3,), (4,)), strict=True))
_FRACTAL_Z_3D = {"out_channel": (1, 2), "k": (0, 3)}


class Conv3dGeometry(Geometry):
    """The weights are the matrix that the cube sees. With groups, the fused groups lie end to end along k."""

    def __init__(self, problem: Conv3d, layer: Layer) -> None:
        super().__init__(problem)
        self._problem, self._layer = problem, layer

    def axes(self, tensor: str, stored_shape: tuple[int, ...]) -> TensorAxes:
        layer = self._layer
        if tensor in ("x", "y"):
            plain = TensorAxes.plain(ACTIVATION_DIMS, self._specs[tensor].shape)._replace(layers="depth")
            return plain._replace(stored_shape=stored_shape, stored_dims=_NDC1HWC0) if layer.packed else plain
        if tensor != "weight":
            return super().axes(tensor, stored_shape)
        if layer.packed:
            return TensorAxes(
                stored_shape, _FRACTAL_Z_3D, {"out_channel": layer.cout_opt, "k": self._k(layer.group_opt)}
            )
        return TensorAxes.plain(tuple(_FRACTAL_Z_3D), (layer.cout, layer.cin))

    def _k(self, fused_groups: int) -> int:
        return fused_groups * self._layer.k if self._layer.packed else fused_groups * self._layer.cin

    def windows(self, output: Ranges) -> Iterator[tuple[str, str, Ranges]]:
        problem, layer, (first, stop) = self._problem, self._layer, output["channel"]
        cin_each, cout_each = layer.cin // problem.groups, layer.cout // problem.groups
        channels = first // cout_each * cin_each, ((stop - 1) // cout_each + 1) * cin_each
        window = {"batch": output["batch"], "channel": channels}
        centre, sides = dict(window), ACTIVATION_DIMS[2:]
        for axis, stride, (pad, _), span in zip(sides, problem.stride, problem.padding, problem.spans, strict=True):
            low, high = output[axis][0] * stride - pad, (output[axis][1] - 1) * stride - pad
            window[axis], centre[axis] = (low, high + span), (low + span // 2, high + span // 2 + 1)
        yield from (("x", WINDOW, window), ("x", CENTRE, centre))
        for axis, extent in zip(sides, problem.input_shape[2:], strict=True):
            low, high = window[axis]
            yield "x", PADDING, window | {axis: (low, min(high, 0))}
            yield "x", PADDING, window | {axis: (max(low, extent), high)}

        group, last_group = first // layer.cout_opt, (stop - 1) // layer.cout_opt
        rows = (first % layer.cout_opt, stop - group * layer.cout_opt) if group == last_group else (0, layer.cout_opt)
        yield "weight", WINDOW, {"out_channel": rows, "k": (self._k(group), self._k(last_group + 1))}
        yield "bias", WINDOW, {"out_channel": output["channel"]}

    def boxes_of_share(self, share: Ranges) -> Iterator[Ranges]:
        """A stretch of pixels is the end of a row, some whole rows, and the start of a row."""
        (start, stop), width = share["pixel"], self._layer.wo
        while start < stop:
            row, column = divmod(start, width)
            rows = 1 if column else max((stop - start) // width, 1)
            columns = min(width - column, stop - start)
            yield {**share, "height": (row, row + rows), "width": (column, column + columns)}
            start += rows * columns
