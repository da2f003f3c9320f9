"""The vector instructions that work lane by lane, under the mask."""

from ascend_lab.runtime.instructions.vector.arithmetic import (
    absolute,
    add,
    add_relu,
    adds,
    and_,
    ands,
    axpy,
    div,
    divs,
    exp,
    fused_mul_add,
    leaky_relu,
    ln,
    maximum,
    maxs,
    minimum,
    mins,
    mul,
    mul_add_dst,
    mul_add_relu,
    muls,
    neg,
    not_,
    or_,
    ors,
    relu,
    shift_left,
    shift_right,
    sqrt,
    sub,
    sub_relu,
    subs,
)
from ascend_lab.runtime.instructions.vector.choosing import (
    CMPMODE,
    SELMODE,
    compare,
    compare_into_cmp_mask,
    compare_scalar,
    get_cmp_mask,
    select,
    set_cmp_mask,
)
from ascend_lab.runtime.instructions.vector.conversions import (
    RoundMode,
    add_deq_relu,
    add_relu_cast,
    cast,
    mul_cast,
    set_deq_scale,
    sub_relu_cast,
)
from ascend_lab.runtime.instructions.vector.estimates import reciprocal, rsqrt
from ascend_lab.runtime.instructions.vector.filling import copy, duplicate
from ascend_lab.runtime.instructions.vector.masks import (
    MASK_PLACEHOLDER,
    MaskMode,
    reset_mask,
    set_mask_count,
    set_mask_norm,
    set_vector_mask,
)
from ascend_lab.runtime.instructions.vector.strides import BinaryRepeatParams, CopyRepeatParams, UnaryRepeatParams

abs, max, min = absolute, maximum, minimum  # AscendC's names; the long ones do not hide Python's when imported
compares, fused_mul_add_relu = compare_scalar, mul_add_relu  # CANN has renamed these two
