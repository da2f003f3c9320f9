"""The counts view of conv3d: scores many tilings, one class of cores at a time."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.hardware.costs import Machine
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.base.scores import finish_score, first_rule, start_score
from ascend_lab.kernels.conv3d.counts.axes import (
    BATCH,
    CHANNEL,
    DEPTH,
    IDLE,
    PIXEL,
    Axes,
    channels_of,
    classify,
    depths_of,
    pixels_of,
)
from ascend_lab.kernels.conv3d.counts.burdens import add_burdens, charged_bytes, unshared_read_bytes, weight_sharers
from ascend_lab.kernels.conv3d.counts.reuse import reloaded_bytes
from ascend_lab.kernels.conv3d.counts.steps import operand_link
from ascend_lab.kernels.conv3d.counts.timing import PIPES, core_ns, read_bytes
from ascend_lab.kernels.conv3d.counts.work import WORK, add_passes, cut, pass_of
from ascend_lab.kernels.conv3d.model.buffers import memory_used_bytes
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.rules import UNCOUNTABLE, Rule, broken_rules
from ascend_lab.kernels.conv3d.model.split import block_count
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


class Classes(NamedTuple):
    """Working space, which afterwards describes the last tiling counted. The last entry stays 0, for idle cores."""

    axes: Axes
    work: Array
    work_as_floats: Array
    pipe_ns: Array
    time_ns: Array

    @classmethod
    def allocate(cls, cores: int) -> "Classes":
        work = np.zeros(cores + 1, WORK)
        floats = work.view(np.float64).reshape(cores + 1, -1)
        return cls(Axes.allocate(cores), work, floats, np.zeros((cores + 1, len(PIPES))), np.zeros(cores + 1))

    def of_cores(self, tiling: Conv3dTiling) -> Array:
        """Each core's entry in `work`, `pipe_ns` and `time_ns`."""
        t, class_of = tiling, self.axes.class_of
        places = np.broadcast_arrays(
            class_of[BATCH, : t.batch_dim].reshape(-1, 1, 1, 1, 1),
            class_of[CHANNEL, : t.group_dim * t.n_dim].reshape(-1, 1, t.n_dim, 1),
            class_of[DEPTH, : t.do_dim].reshape(-1, 1, 1),
            class_of[PIXEL, : t.m_dim],
        )
        entries = np.full(len(self.work) - 1, IDLE)
        combined = np.ravel_multi_index(places, self.axes.class_count.tolist(), mode="clip")
        entries[: combined.size] = np.where(np.min(places, axis=0) == IDLE, IDLE, combined).ravel()
        return entries


@compiled
def score_tilings(layer: ArrayRecord, machine: Machine, tilings: Array, scores: Array, classes: Classes) -> None:
    classified = np.zeros_like(tilings[:1])  # a sweep nests the split outermost, so neighbours share most axes
    for point in range(len(tilings)):
        score_tiling(layer, machine, tilings[point], classified[0], scores[point], classes)
        if scores[point].counted:
            classified[0] = tilings[point]


@jitable
def score_tiling(
    layer: Layer, machine: Machine, tiling: Conv3dTiling, classified: Conv3dTiling, score: ArrayRecord, classes: Classes
) -> None:
    """`classified` is the last tiling that was counted in `classes`, or all zeros."""
    broken = broken_rules(layer, tiling)
    is_float = layer.element_bytes > 1  # int8 is modelled only as far as its buffers
    start_score(score, first_rule(broken), is_float and not broken & UNCOUNTABLE)
    used = memory_used_bytes(layer, tiling)
    for memory in range(len(used)):
        score.memory_used_bytes[memory] = np.nan if broken >> Rule.FIELD_RANGE & 1 else used[memory]
    if score.counted:
        classify(layer, tiling, classified, classes.axes)
        _time(layer, tiling, machine, _count(layer, tiling, classes), classes, score)


@jitable
def _count(layer: Layer, tiling: Conv3dTiling, classes: Classes) -> int:
    """Fills in the work of every combination of classes, and returns how many there are."""
    table, count = classes.axes.classes, classes.axes.class_count
    for c in range(count[CHANNEL]):
        channels = channels_of(table[CHANNEL, c])
        whole = pass_of(layer, tiling, channels.width, False)
        short = pass_of(layer, tiling, channels.short_width, True) if channels.short_width else whole
        for p in range(count[PIXEL]):
            pixels = pixels_of(table[PIXEL, p])
            m = cut(pixels.size, tiling.m_al1, tiling.m_l0)
            for b in range(count[BATCH]):
                items = float(table[BATCH, b].extent)
                for d in range(count[DEPTH]):
                    depths = depths_of(table[DEPTH, d])
                    entry = ((b * count[CHANNEL] + c) * count[DEPTH] + d) * count[PIXEL] + p
                    for field in range(classes.work_as_floats.shape[1]):
                        classes.work_as_floats[entry, field] = 0.0
                    work = classes.work[entry]
                    work.cores = table[BATCH, b].cores * table[CHANNEL, c].cores
                    work.cores *= table[DEPTH, d].cores * table[PIXEL, p].cores
                    add_passes(layer, tiling, whole, m, pixels, depths, items * channels.whole_groups, work)
                    if channels.short_width:
                        add_passes(layer, tiling, short, m, pixels, depths, items, work)
    return int(count[BATCH] * count[CHANNEL] * count[DEPTH] * count[PIXEL])


@jitable
def _time(
    layer: Layer, tiling: Conv3dTiling, machine: Machine, entries: int, classes: Classes, score: ArrayRecord
) -> None:
    """All cores' traffic sets the cost of a byte, and that sets the time of each class of cores."""
    all_charged_bytes = busiest_bytes = input_bytes = weight_bytes = 0.0
    sharers = float(weight_sharers(layer, tiling))
    for entry in range(entries):
        work = classes.work[entry]
        score.gm_read_bytes += work.cores * read_bytes(work)
        score.gm_write_bytes += work.cores * work.gm_write_bytes
        input_bytes += work.cores * work.gm_input_bytes
        weight_bytes += work.cores * work.gm_weight_bytes
        score.active_cores += int(work.cores)
        add_burdens(layer, tiling, machine.costs, sharers, work)
        all_charged_bytes += work.cores * charged_bytes(work)
        busiest_bytes = max(busiest_bytes, charged_bytes(work))
    reloaded = reloaded_bytes(layer, tiling, machine.l2_bytes, input_bytes, weight_bytes)
    shared = shared_ns_per_byte(machine, all_charged_bytes, busiest_bytes, reloaded)
    unshared_bytes = unshared_read_bytes(tiling, sharers, input_bytes, weight_bytes)
    link = load_link(machine, operand_link(layer, machine), unshared_bytes, reloaded)

    slowest, total_ns, time_ns = 0, 0.0, classes.time_ns
    for entry in range(entries):
        time_ns[entry] = core_ns(layer, tiling, machine, link, shared, classes.work[entry], classes.pipe_ns[entry])
        total_ns += classes.work[entry].cores * time_ns[entry]
        if time_ns[entry] > time_ns[slowest]:
            slowest = entry
    bandwidth_ns = charged_bytes(classes.work[slowest]) * shared
    mean_ns = total_ns / layer.cores
    finish_score(score, machine, block_count(tiling), mean_ns, time_ns[slowest], classes.pipe_ns[slowest], bandwidth_ns)
