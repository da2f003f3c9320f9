"""Mmad, and the mode that changes it."""

from typing import Any

import numpy as np

from ascend_lab._util.integers import round_up
from ascend_lab._util.jit import Array
from ascend_lab.hardware.instructions.table import INSTRUCTIONS
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import M
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.instructions.copies.leftovers import codes_of, set_codes
from ascend_lab.runtime.instructions.cube.cube_params import HF32Mode, MmadParams
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS, operand_of
from ascend_lab.runtime.instructions.cube.unit_flags import TAKES_AND_HANDS_OVER, hand_result_over, start_product
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import READ, WRITE, Buffer, Kind, define
from ascend_lab.runtime.tensor import LocalTensor, Tensor

_FORM, _MMAD = Operation("Mmad"), define("Mmad", Kind.MMAD)
_HF32_ERROR = INSTRUCTIONS["SetHF32Mode"].relative_error


def mmad(dst: Tensor, a: Tensor, b: Tensor, params: MmadParams | tuple[Any, ...], bias: Tensor | None = None) -> None:
    """AscendC's `Mmad`: the matrix product `a @ b.T`.

    With m = 1, `a` is k adjacent elements and not fractals. For one row that is laid out as fractals, give m = 2.

    Args:
        dst: The (m, n) result in L0C, of a 32-bit dtype.
        a: An (m, k) matrix in L0A.
        b: An (n, k) matrix in L0B, with the dtype of `a`.
        params: m, n and k, and whether the product replaces `dst` or is added to it.
        bias: n values in the bias table. If it is given, each row's sum starts from it.

    Example:
        >>> from ascend_lab import runtime as rt
        >>> with rt.Core(kind="cube") as core:
        ...     pipe, holders = rt.TPipe(core), [rt.TBuf(rt.A2), rt.TBuf(rt.B2), rt.TBuf(rt.CO1)]
        ...     for holder in holders:
        ...         pipe.init_buffer(holder, 1024)
        ...     a, b, product = holders[0].get("float16"), holders[1].get("float16"), holders[2].get("float32")
        ...     rt.init_const_value(a, 16 * 16, 2.0)
        ...     rt.init_const_value(b, 16 * 16, 3.0)
        ...     pipe.fence("MTE1_M")
        ...     rt.mmad(product, a, b, rt.MmadParams(m=16, n=16, k=16))
        ...     pipe.fence("M_S")
        ...     product.get_value(0)  # 16 products of 2 and 3
        96.0
    """
    core, size = dst.core, a.itemsize
    if not isinstance(params, MmadParams):
        params = MmadParams(*params)
    _FORM.check_dtypes(core, dst.dtype, a.dtype, b.dtype)
    memories = (dst.buffer.space.memory, a.buffer.space.memory, b.buffer.space.memory)
    if memories != ("L0C", "L0A", "L0B") or size != b.itemsize:
        core.fault("misuse", "Mmad takes a result in L0C, and operands of one dtype in L0A and L0B.")
    _FORM.check_struct(core, params)
    true_m, true_n, true_k, starts_afresh, unit_flag, starts_from_table, aligns_k, _ = params
    if not (true_m and true_n and true_k):
        return
    _FORM.check_alignment("dst", dst)
    c0, m, n = BLOCK_BYTES // size, round_up(true_m, FRACTAL_ROWS), round_up(true_n, FRACTAL_ROWS)
    k, result_bytes = round_up(true_k, c0), m * n * dst.itemsize
    a_k = round_up(k, FRACTAL_ROWS) if aligns_k else k
    is_one_row = true_m == 1 and _reads_one_row(core, params)
    a_count = k if is_one_row else m * a_k
    if bias is None and starts_from_table and not starts_afresh:
        bias = _start_of_bias_table(dst)
    accumulates = not starts_afresh and bias is None
    if unit_flag:
        start_product(dst, result_bytes, unit_flag)
    core.touch(a, a_count * size, READ)
    core.touch(b, n * k * size, READ)
    if bias is not None:
        if bias.buffer.space.memory != "BT" or bias.dtype != dst.dtype:
            core.fault("misuse", f"Mmad takes a {dst.dtype} bias in BT, not a {bias.dtype} one in {bias.memory}.")
        core.touch(bias, n * bias.itemsize, READ)
    elif accumulates:
        core.touch(dst, result_bytes, READ)
    core.touch(dst, result_bytes, WRITE)
    fractals = m * n * k // (FRACTAL_ROWS**2 * c0)
    cycles_each = 2 if size == 4 and not core.modes.hf32 else 1  # full float32 runs at half the rate
    core.issue(_MMAD, M, fractals, 1, fractals * cycles_each)
    if unit_flag == TAKES_AND_HANDS_OVER:
        hand_result_over(dst, result_bytes, "M_FIX")

    if core.values:
        left = a.array(k)[None] if is_one_row else operand_of(a.array(a_count), a, m)
        left, right = (each[:, :true_k].astype(dst.dtype) for each in (left, operand_of(b.array(n * k), b, n)))
        if core.modes.hf32 and size == 4:
            left, right = (rounded_to_hf32(core.instruction_set, each) for each in (left, right))
        strips = _as_strips(left @ right.T + (0 if bias is None else bias.array(n)))
        result = dst.array(m * n).reshape(-1, m, FRACTAL_ROWS)[:, : len(left)]
        result[:] = result + strips if accumulates else strips
    if core.modes.leftovers.codes:
        left = codes_of(a, k)[None] if is_one_row else operand_of(codes_of(a, a_count), a, m)
        rows, columns = (each[:, :true_k].max(axis=1) for each in (left, operand_of(codes_of(b, n * k), b, n)))
        core.modes.leftovers.met_one_row |= is_one_row and bool(rows.any())
        columns = columns if bias is None else np.maximum(columns, codes_of(bias, n))
        codes = codes_of(dst, m * n).reshape(-1, m, FRACTAL_ROWS) * accumulates
        codes[:, : len(rows)] = np.maximum(codes[:, : len(rows)], _as_strips(np.maximum.outer(rows, columns)))
        set_codes(dst, codes)


def _reads_one_row(core: Core, params: MmadParams) -> bool:
    if params.disable_gemv and core.instruction_set != "950":
        message = "Mmad has disable_gemv, which only the 950 has. For one row that is laid out as fractals, give m = 2."
        core.log.report("error", "unsupported_mode", message)
    return not params.disable_gemv


def _start_of_bias_table(result: Tensor) -> Tensor:
    core, length = result.core, result.core.capacities["BT"]
    table = Buffer(core.log, "the bias table", core.spaces["BT"], 0, length, core.task)
    return LocalTensor(core, table, result.dtype, 0, length)


def _as_strips(matrix: Array) -> Array:
    return matrix.reshape(len(matrix), -1, FRACTAL_ROWS).swapaxes(0, 1)


def rounded_to_hf32(instruction_set: str | None, values: Array) -> Array:
    step, (fraction, exponent) = _HF32_ERROR[instruction_set or "910B"], np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fraction / step) * step, exponent))


def set_hf32_mode(enabled: bool | HF32Mode) -> None:
    """AscendC's `SetHF32Mode`: makes `mmad` on float32 faster and less exact. Turn it off before the kernel ends.

    Args:
        enabled: Whether the operands are rounded to 11 bits of mantissa, or 10 on the 950. That halves the cycles of
            a product.
    """
    core = current_core()
    core.modes.hf32 = bool(enabled)
    if enabled:
        core.modes.hf32_site = core.log.site()
