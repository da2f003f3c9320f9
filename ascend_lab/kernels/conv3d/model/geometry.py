"""Conv3d's packed tensors in PyTorch's axes, and the input window of a part of the output."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.geometry import HALO, PADDING, WINDOW, Geometry, Ranges, TensorAxes, runs_in_rows
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.shape import ACTIVATION_DIMS

_NDC1HWC0 = dict(zip(ACTIVATION_DIMS, ((0,), (2, 5), (1,), (3,), (4,)), strict=True))
_FRACTAL_Z_3D = {"out_channel": (1, 2), "k": (0, 3)}
_IN_GROUPS = {"group_channel": (2, 3), "k": (1, 4)}  # once the groups are a stored dimension of their own


class Conv3dGeometry(Geometry):
    """The weights are the matrix that the cube sees. There is one for each group, or for each set of fused groups."""

    def __init__(self, problem: Conv3d, layer: Layer) -> None:
        super().__init__(problem)
        self._problem, self._layer = problem, layer
        self._group_axis = "group" if layer.group_opt == problem.groups else "fused_group"

    def axes(self, tensor: str, stored_shape: tuple[int, ...]) -> TensorAxes:
        layer = self._layer
        if tensor in ("x", "y"):
            plain = TensorAxes.plain(ACTIVATION_DIMS, self._specs[tensor].shape)._replace(layers="depth")
            return plain._replace(stored_shape=stored_shape, stored_dims=_NDC1HWC0) if layer.packed else plain
        if tensor != "weight":
            return super().axes(tensor, stored_shape)
        if not layer.packed:
            return TensorAxes.plain(tuple(_FRACTAL_Z_3D), (layer.cout, layer.cin))
        if layer.group_opt == 1:
            return TensorAxes(stored_shape, _FRACTAL_Z_3D, {"out_channel": layer.cout_opt, "k": layer.k})
        return TensorAxes(
            (layer.group_opt, stored_shape[0] // layer.group_opt, *stored_shape[1:]),
            {self._group_axis: (0,), **_IN_GROUPS},
            {self._group_axis: layer.group_opt, "group_channel": layer.cout_opt, "k": layer.k},
        )

    def windows(self, tile: Sequence[Ranges]) -> Iterator[tuple[str, str, Ranges]]:
        """The halo is shared with other pixels. With other depths and channels, nearly all of a window is shared."""
        layer, taps = self._layer, range(self._layer.kh * self._layer.kw)
        for output, pixels in self._planes(tile):
            needed = self._under_taps(pixels, taps)
            is_real = np.zeros_like(needed)
            is_real[layer.pad_up : layer.pad_up + layer.hi, layer.pad_left : layer.pad_left + layer.wi] = True
            shared = needed & is_real & self._under_taps(~pixels, taps)
            window, halo, border = (list(self._boxes(each)) for each in (needed, shared, needed & ~is_real))
            for slab in self._slabs(output):
                is_inside = 0 <= slab["depth"][0] < layer.di
                marks = {WINDOW: window} | ({HALO: halo, PADDING: border} if is_inside else {PADDING: window})
                yield from (("x", mark, {**slab, **box}) for mark, boxes in marks.items() for box in boxes)
            yield from ((tensor, WINDOW, box) for tensor, box in self._parameters(output))

    def loaded_for(self, output: Ranges) -> Iterator[tuple[str, Ranges]]:
        """A load skips depths, but no rows or columns."""
        problem, plane = self._problem, {}
        sides = zip(ACTIVATION_DIMS[3:], problem.stride[1:], problem.padding[1:], problem.spans[1:], strict=True)
        for axis, stride, (pad, _), span in sides:
            plane[axis] = output[axis][0] * stride - pad, (output[axis][1] - 1) * stride - pad + span
        yield from (("x", {**slab, **plane}) for slab in self._slabs(output))
        yield from self._parameters(output)

    def unrolled(self, tile: Sequence[Ranges], weights: Sequence[Ranges]) -> Iterator[Ranges]:
        layer = self._layer
        taps = {k % layer.slab // layer.c0 for box in weights for k in range(*box["k"], layer.c0)}
        for output, pixels in self._planes(tile):
            boxes = list(self._boxes(self._under_taps(pixels, taps)))
            yield from ({**slab, **box} for slab in self._slabs(output) for box in boxes)

    def _planes(self, tile: Sequence[Ranges]) -> Iterable[tuple[Ranges, Array]]:
        """Each range of batch, channel and depth, with which of its output pixels are in the tile."""
        shape, axes = (self._layer.ho, self._layer.wo), ACTIVATION_DIMS[:3]
        planes: dict[tuple[tuple[int, int], ...], Array] = defaultdict(lambda: np.zeros(shape, bool))
        for box in tile:
            planes[tuple(box[axis] for axis in axes)][slice(*box["height"]), slice(*box["width"])] = True
        return ((dict(zip(axes, ranges, strict=True)), pixels) for ranges, pixels in planes.items())

    def _under_taps(self, pixels: Array, taps: Iterable[int]) -> Array:
        """What these output pixels read of a padded input plane."""
        layer = self._layer
        height, width = (layer.ho - 1) * layer.stride_h + 1, (layer.wo - 1) * layer.stride_w + 1
        read = np.zeros((height + layer.span_h - 1, width + layer.span_w - 1), bool)
        for tap in taps:
            top, left = tap // layer.kw * layer.dilation_h, tap % layer.kw * layer.dilation_w
            read[top : top + height : layer.stride_h, left : left + width : layer.stride_w] |= pixels
        return read

    def _boxes(self, plane: Array) -> Iterator[Ranges]:
        """Of a padded input plane. Equal rows that adjoin share their boxes."""
        edges = np.flatnonzero(np.concatenate([[True], (plane[1:] != plane[:-1]).any(axis=1), [True]]))
        row, start, stop = runs_in_rows(plane[edges[:-1]])
        heights = np.stack([edges[row], edges[row + 1]], 1) - self._layer.pad_up
        widths = np.stack([start, stop], 1) - self._layer.pad_left
        for height, width in zip(heights.tolist(), widths.tolist(), strict=True):
            yield {"height": tuple(height), "width": tuple(width)}

    def _slabs(self, output: Ranges) -> Iterator[Ranges]:
        """The batch and channels that it needs, at each depth that it needs."""
        layer, groups, (first, stop) = self._layer, self._problem.groups, output["channel"]
        cin_each, cout_each = layer.cin // groups, layer.cout // groups
        channels = first // cout_each * cin_each, ((stop - 1) // cout_each + 1) * cin_each
        depths = np.add.outer(np.arange(*output["depth"]) * layer.stride_d, np.arange(layer.kd) * layer.dilation_d)
        for depth in (np.unique(depths) - layer.pad_head).tolist():
            yield {"batch": output["batch"], "channel": channels, "depth": (depth, depth + 1)}

    def _parameters(self, output: Ranges) -> Iterator[tuple[str, Ranges]]:
        """The weights and the bias of its channels."""
        layer, (first, stop) = self._layer, output["channel"]
        k, size = (0, layer.k if layer.packed else layer.cin), layer.cout_opt
        for group in range(first // size, (stop - 1) // size + 1):
            rows = max(first - group * size, 0), min(stop - group * size, size)
            yield "weight", {self._group_axis: (group, group + 1), "group_channel": rows, "out_channel": rows, "k": k}
        yield "bias", {"out_channel": output["channel"]}

    def boxes_of_share(self, share: Ranges) -> Iterator[Ranges]:
        """A stretch of pixels is the end of a row, some whole rows, and the start of a row."""
        (start, stop), width = share["pixel"], self._layer.wo
        while start < stop:
            row, column = divmod(start, width)
            rows = 1 if column else max((stop - start) // width, 1)
            columns = min(width - column, stop - start)
            yield {**share, "height": (row, row + rows), "width": (column, column + columns)}
            start += rows * columns
