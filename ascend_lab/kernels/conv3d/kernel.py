"""Conv3d behind the kernel protocol."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import ceil_div, clamp, divisors, round_up
from ascend_lab._util.jit import Array, ArrayRecord, as_record
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import GM_OVERFLOW, Kernel
from ascend_lab.kernels.base.scores import BufferUse, Load, Quantity, Shares, score_type
from ascend_lab.kernels.base.search import Found, Limits, Quest
from ascend_lab.kernels.conv3d.compute.products import compute
from ascend_lab.kernels.conv3d.counts import reuse, scoring, timing, work
from ascend_lab.kernels.conv3d.layouts import unpack_ndc1hwc0
from ascend_lab.kernels.conv3d.model import buffers, messages, rules, split
from ascend_lab.kernels.conv3d.model.layer import chunk_sizes, layer_of, require_m_mode
from ascend_lab.kernels.conv3d.model.stored import stored_tensors
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.program import loop_nest as program
from ascend_lab.kernels.conv3d.tiling import SPLIT_FIELDS, Conv3dTiling
from ascend_lab.kernels.conv3d.tuning.explanation import explain
from ascend_lab.kernels.conv3d.tuning.follow import follow
from ascend_lab.kernels.conv3d.tuning.passes import find_best
from ascend_lab.kernels.conv3d.vendor import record
from ascend_lab.kernels.conv3d.vendor.bank import tuned_tilings
from ascend_lab.kernels.conv3d.vendor.core_split import vendor_split
from ascend_lab.kernels.conv3d.vendor.operator import WORKSPACE_BYTES, Conv3dOperator
from ascend_lab.kernels.conv3d.vendor.tiler import vendor_tiles
from ascend_lab.kernels.tensors.spec import Region, TensorSpec, as_array, region_shape
from ascend_lab.runtime.launch import Launch, Program


class Conv3dKernel(Kernel[Conv3d, Conv3dTiling]):
    title = "conv3d"
    vendor_revision = "hicann/ops-nn e5c3fa9, cannmirror/asc-devkit 0da921b"
    core_kind = "cube"
    memories = buffers.MEMORIES
    pipes = timing.PIPES
    rules = (*rules.RULES, GM_OVERFLOW)
    tiling_type = Conv3dTiling
    stock = Conv3dOperator()
    targets = ("knowledge_base",)
    fixed_memory = "The kernel claims the whole of L0A and L0B, whatever the tiling."

    def __init__(self, problem: Conv3d, chip: Chip) -> None:
        if chip.arch != 2201:
            raise ProblemError(
                f"Conv3d is modelled for the 910B and 910_93 only; the {chip.name} runs another kernel.",
                "unsupported_chip",
            )
        if not chip.cube_cores:
            raise ProblemError("cube_cores=0, but conv3d needs at least 1.", "platform")
        super().__init__(problem, chip)
        self._layer = layer = layer_of(problem, chip)
        require_m_mode(layer)
        if max(layer.hi * layer.wi, layer.pixels, layer.k, layer.cout) >= 2**31 or max(*layer, problem.macs) > 2**56:
            raise ProblemError(
                "ascend_lab counts up to 2**56 multiply-adds, and planes, channels and K below 2**31.", "too_large"
            )

    @cached_property
    def _layer_record(self) -> ArrayRecord:
        return as_record(self._layer)

    @cached_property
    def _distinct_bytes(self) -> tuple[int, int]:
        """Each tensor once, as stored, less the input slices and rows that no output depends on."""
        layer = self._layer
        block = 1 if layer.pointwise else layer.c0
        depths = _touched(layer.di, layer.do, layer.kd, layer.stride_d, layer.dilation_d, layer.pad_head)
        rows = _touched(layer.hi, layer.ho, layer.kh, layer.stride_h, layer.dilation_h, layer.pad_up)
        x = layer.batch * round_up(layer.cin, block) * depths * rows * layer.wi
        y = layer.batch * round_up(layer.cout, block) * layer.do * layer.pixels
        bias = layer.has_bias * layer.cout * layer.bias_element_bytes
        return (x + math.prod(self.problem.weight_shape)) * layer.element_bytes + bias, y * layer.element_bytes

    @property
    def stored_tensors(self) -> dict[str, TensorSpec]:
        return stored_tensors(self.problem, self._layer)

    @property
    def peak_work_per_cycle(self) -> float:
        return 16 * self._layer.c0 * 16 / self._layer.fractal_cycles

    def vendor_tiling(self, bank: bool = True) -> Conv3dTiling:
        tuned = tuned_tilings().get((self.problem, self.cores)) if bank else None
        return tuned or vendor_tiles(self._layer, vendor_split(self._layer, self.chip.l2_rate))

    def follow(self, start: Conv3dTiling, pinned: Collection[str], tilings: Array) -> None:
        origin, mask = start.as_array(), np.zeros(1, start.record_type())
        for name, (low, high) in rules.RANGES.items():
            if not low <= getattr(start, name) <= high:
                origin[name] = clamp(getattr(start, name), low, high)
                tilings[name] = tilings[name] if name in pinned else origin[name]
        for name in pinned:
            mask[name] = 1
        sizes = np.array(chunk_sizes(self._layer), np.int64)
        follow(self._layer_record, sizes, origin[0], mask[0], tilings, np.empty((5, self.cores + 1)))

    def useful_values(self, field: str, around: Conv3dTiling) -> Sequence[int]:
        layer = self._layer
        pixels, channels = split.pixel_share(layer, around.m_dim), split.channel_share(layer, around.n_dim)
        match field:
            case "batch_dim" | "do_dim" | "m_dim":
                extent = {"batch_dim": layer.batch, "do_dim": layer.do, "m_dim": ceil_div(layer.pixels, 16)}[field]
                return range(1, min(extent, self.cores) + 1)
            case "n_dim" | "group_dim":
                extent = ceil_div(layer.cout_opt, 16) if field == "n_dim" else layer.group_opt
                return [count for count in divisors(extent) if count <= self.cores]
            case "m_l0" | "n_l0":
                return _multiples(16, min(pixels if field == "m_l0" else channels, 1024))
            case "k_l0":
                steps = range(layer.k_unit, min(round_up(layer.k, 16), 2048) + 1, layer.k_unit)
                sizes = np.array(chunk_sizes(layer))
                return [step for step in steps if (sizes % step == 0).any()]
            case "k_al1" | "k_bl1":
                return chunk_sizes(layer, for_input=field == "k_al1")
            case "m_al1":
                return _multiples(around.m_l0, pixels)
            case "n_bl1":
                return _multiples(around.n_l0, channels)
        return (0, 1) if field == "iterate_mn_order" else (False, True)

    def sweep_axes(self, around: Conv3dTiling) -> dict[str, Sequence[int]]:
        by_weight = ("m_l0", "n_l0", "k_l0", "m_dim", "do_dim", "batch_dim", "k_al1", "double_l0c", "double_al1")
        values = {field: self.useful_values(field, around) for field in by_weight}
        chosen = sorted(by_weight, key=lambda field: -min(len(values[field]), 3))[:2]
        return {field: values[field] for field in chosen}

    def to_record(self, tiling: Conv3dTiling) -> dict[str, int]:
        return record.to_record(self._layer, tiling)

    @property
    def telling_fields(self) -> tuple[str, ...]:
        return (*SPLIT_FIELDS, "m_l0", "n_l0", "k_l0", "bl1_bypass")

    def search(self, limits: Limits) -> Found:
        quest = Quest.of(limits, self.tiling_type, self.telling_fields)
        if self._layer.element_bytes > 1 and self.fits_global_memory:
            find_best(self._layer, self.machine, limits, quest)
        return quest.found(self.tiling_type)

    def explain(self, old: Conv3dTiling, new: Conv3dTiling, before: Load, after: Load) -> Iterator[str]:
        yield from explain(old, new, before, after)
        yield from (finding.message for finding in messages.call_findings(self.problem))

    def pins_for(self, target: str) -> dict[str, int]:
        one_of("target", target, self.targets)
        layer = self._layer
        if self.problem.hf32:
            raise ProblemError(
                "A knowledge-base record would turn HF32 off: the operator does not copy it.", "no_record"
            )
        if layer.pointwise and layer.cin % layer.c0:
            raise ProblemError(
                f"From a knowledge-base record, pointwise mode reads past the input unless its {layer.cin} channels "
                f"are a multiple of {layer.c0}.",
                "no_record",
            )
        return {"bl1_bypass": False}  # the operator divides by a bypass record's kBL1 of 0

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def _score(self, tilings: Array, scores: Array) -> scoring.Classes:
        classes = scoring.Classes.allocate(self.cores)
        scoring.score_tilings(self._layer_record, self.machine, tilings, scores, classes)
        self.mark_gm_overflow(scores)
        return classes

    def load(self, tiling: Conv3dTiling) -> Load:
        scores = np.zeros(1, score_type(len(self.memories)))
        classes = self._score(tiling.as_array(), scores)
        entries = classes.of_cores(tiling) if scores[0]["counted"] else np.zeros(self.cores, int)
        cores = classes.work[entries]
        exact = {
            name: Quantity(cores[name].astype(np.int64), long_name, "B" if name.endswith("_bytes") else "")
            for name, long_name in work.SHOWN.items()
        }
        read = cores["gm_input_bytes"] + cores["gm_weight_bytes"] + cores["gm_bias_bytes"]
        issued = float(cores["mmad_fractals"].sum()) * 16 * self._layer.c0 * 16
        exact |= {
            "gm_read_bytes": Quantity(read.astype(np.int64), "global memory read", "B"),
            "block_count": Quantity(split.block_count(tiling), "blocks launched"),
            "workspace_bytes": Quantity(WORKSPACE_BYTES, "workspace", "B"),
            "compulsory_bytes": Quantity(self.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(self.problem.macs, "multiply-adds of the convolution", "MAC"),
            "padded_work": Quantity(int(issued), "multiply-adds issued, padding included", "MAC"),
        }
        loads = cores["gm_input_bytes"].sum(), cores["gm_weight_bytes"].sum()
        reloaded = reuse.reloaded_bytes(self._layer, tiling, self.machine.l2_bytes, *loads) if any(loads) else 0.0
        return Load(scores[0], classes.time_ns[entries], classes.pipe_ns[entries], exact, reloaded)

    def buffers(self, tiling: Conv3dTiling) -> list[BufferUse]:
        return buffers.buffers(self._layer, tiling)

    def is_defined(self, tiling: Conv3dTiling) -> bool:
        return not rules.broken_rules(self._layer, tiling) & rules.UNCOUNTABLE

    def shares(self, tiling: Conv3dTiling) -> Shares:
        return split.shares(self._layer, tiling)

    def findings(self, tiling: Conv3dTiling) -> Iterator[Finding]:
        yield from self.gm_findings()
        yield from messages.findings(self._layer, tiling, lambda: self.plan(tiling, {}))
        yield from messages.call_findings(self.problem)

    def region(self, shares: Shares) -> Region:
        (depths, pixels, items, channels), wo = shares.bounds(), self._layer.wo
        return items, channels, depths, slice(pixels.start // wo, ceil_div(pixels.stop, wo)), slice(0, wo)

    def input_regions(self, region: Region) -> dict[str, Region]:
        problem = self.problem
        x = [region[0], slice(0, self._layer.cin)]
        for axis in (0, 1):
            outputs, size, stride = region[2 + axis], problem.input_shape[2 + axis], problem.stride[axis]
            first = outputs.start * stride - problem.padding[axis][0]
            end = first + (outputs.stop - outputs.start - 1) * stride + problem.spans[axis]
            # Running to the input's own end keeps a whole tensor whole, which needs no copy.
            end = size if outputs.stop == problem.output_shape[2 + axis] else end
            x.append(slice(clamp(first, 0, size), clamp(max(end, first), 0, size)))
        return {name: spec.everything for name, spec in problem.inputs.items()} | {"x": (*x, slice(0, self._layer.wi))}

    def compute(
        self, tiling: Conv3dTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        shares = self.shares(tiling).of_cores(cores)
        return {"y": compute(self.problem, self._layer, shares, inputs, self.input_regions(region)["x"], region)}

    def owners(self, tiling: Conv3dTiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        as_shares = y.reshape(*y.shape[:3], y.shape[3] * y.shape[4]).transpose(2, 3, 0, 1)
        origin = np.array([region[2].start, region[3].start * self._layer.wo, region[0].start, region[1].start])
        for core, start, stop in self.shares(tiling).of_cores(cores):
            as_shares[tuple(map(slice, start - origin, stop - origin))] = core
        return {"y": y}

    def program(self, tiling: Conv3dTiling, inputs: Mapping[str, Array] | None) -> Program:
        self.problem.require_values()
        return program.program(self.problem, self._layer, tiling, inputs)

    def program_outputs(self, launch: Launch) -> dict[str, Array]:
        y = launch.data("y")
        return {"y": y if self.problem.pointwise else as_array("y", unpack_ndc1hwc0(y, self.problem.out_channels))}

    def instruction_counts(self, tiling: Conv3dTiling) -> Array:
        self.problem.require_values()
        classes = self._score(tiling.as_array(), np.zeros(1, score_type(len(self.memories))))
        cores = classes.work[classes.of_cores(tiling)]
        loads = cores["input_loads"] * ceil_div(tiling.k_al1, self._layer.c1 * self._layer.slab) + cores["bias_loads"]
        return np.asarray(
            3 * cores["steps"] + loads + cores["weight_loads"] * (not tiling.bl1_bypass) + 2 * cores["fixpipe_calls"]
        )

    @property
    def tolerated_rules(self) -> Collection[str]:
        """The harmless reads past the weights and the bias, and the bias table that is reserved but never used."""
        return ("out_of_bounds_read", *(["bt_overflow"] if not self.problem.bias else []))


def _multiples(unit: int, extent: int) -> list[int]:
    """Multiples of `unit` up to the padded extent, ever further apart, and the padded extent itself."""
    counts = [*range(1, 8), *(step << power for power in range(1, 9) for step in (4, 5, 6, 7))]
    return [*(count * unit for count in counts if 0 < count * unit < extent), round_up(extent, 16)]


def _touched(size: int, outputs: int, taps: int, stride: int, dilation: int, pad: int) -> int:
    """How many input positions along one axis lie under some tap of some output."""
    ranges: dict[int, int] = {}  # for each residue modulo the stride, where the positions counted so far end
    touched = 0
    for tap in range(taps):
        first = tap * dilation - pad
        residue = first % stride
        stop = min(first + outputs * stride, size)
        touched += len(range(max(first, ranges.get(residue, residue)), stop, stride))
        ranges[residue] = max(first + outputs * stride, residue)
    return touched
