"""The high-level API: calls that the vendor's library builds from several instructions."""

from ascend_lab.runtime.instructions.library.activations import (
    faster_gelu,
    faster_gelu_v2,
    ge_glu,
    gelu,
    mish,
    plain_gelu,
    precise_tanh,
    re_glu,
    sigmoid,
    silu,
    swi_glu,
    swish,
)
from ascend_lab.runtime.instructions.library.mathematics import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    ceil,
    clamp_max,
    clamp_min,
    cos,
    cosh,
    digamma,
    erf,
    erfc,
    floor,
    fmod,
    frac,
    lgamma,
    log,
    log2,
    log10,
    power,
    round_to_nearest,
    sign,
    sin,
    sinh,
    tan,
    tanh,
    trunc,
    xor,
)
from ascend_lab.runtime.instructions.library.norms import LayerNormTiling, RmsNormTiling, layer_norm, rms_norm
from ascend_lab.runtime.instructions.library.row_reductions import (
    CumSumConfig,
    CumSumInfo,
    MeanParams,
    Pattern,
    SumParams,
    cum_sum,
    mean,
    reduce_max_pattern,
    reduce_min_pattern,
    reduce_sum_pattern,
    sum_of_rows,
)
from ascend_lab.runtime.instructions.library.shapes import (
    SelectWithBytesMaskShapeInfo,
    broadcast,
    select_with_bytes_mask,
)
from ascend_lab.runtime.instructions.library.soft_maxes import (
    SoftmaxConfig,
    SoftmaxMode,
    SoftMaxShapeInfo,
    SoftMaxTiling,
    log_soft_max,
    simple_soft_max,
    soft_max,
    softmax_grad,
)

round, sum = round_to_nearest, sum_of_rows  # AscendC's names; the long ones do not hide Python's when imported
broad_cast, softmax, LogSoftMaxTiling = broadcast, soft_max, SoftMaxTiling
