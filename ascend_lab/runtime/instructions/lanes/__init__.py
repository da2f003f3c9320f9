"""The vector instructions that reduce, move or sort elements across lanes."""

from ascend_lab.runtime.instructions.lanes.gathering import GatherRepeatParams, gather, gatherb, scatter
from ascend_lab.runtime.instructions.lanes.packing import GatherMaskParams, gather_mask
from ascend_lab.runtime.instructions.lanes.partial_reductions import (
    ReduceOrder,
    ReduceType,
    block_reduce_max,
    block_reduce_min,
    block_reduce_sum,
    pair_reduce_sum,
    reduce_data_block,
    reduce_pair_elem,
    reduce_repeat,
    repeat_reduce_sum,
    whole_reduce_max,
    whole_reduce_min,
    whole_reduce_sum,
)
from ascend_lab.runtime.instructions.lanes.reductions import reduce_max, reduce_min, reduce_sum
from ascend_lab.runtime.instructions.lanes.scalar_results import (
    get_acc_val,
    get_mrg_sort_result,
    get_reduce_max_min_count,
    get_reduce_repeat_max_min_spr,
    get_reduce_repeat_sum_spr,
    scalar_cast,
)
from ascend_lab.runtime.instructions.lanes.sorting import (
    MrgSort4Info,
    MrgSortSrcList,
    concat,
    extract,
    get_sort_len,
    get_sort_offset,
    mrg_sort,
    sort,
    sort32,
)
from ascend_lab.runtime.instructions.lanes.spreading import (
    BrcbRepeatParams,
    arange,
    arith_progression,
    brcb,
    create_vec_index,
)
from ascend_lab.runtime.instructions.lanes.transposes import (
    TransDataTo5HDParams,
    TransposeParamsExt,
    TransposeType,
    trans_data_to_5hd,
    transpose,
)
