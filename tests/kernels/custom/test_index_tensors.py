"""A kernel reads its index tensors without the values of any other."""

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

LENGTHS = np.array([8, 64, 16, 0, 24, 8, 8, 32], np.int32)
HUGE = al.TensorSpec((1 << 32,), "float32")  # 16 GiB, so its values could not be made


def rows_kernel(way):
    @al.kernel(outputs=lambda x, lengths: {"y": x})
    def rows(core, x, lengths, y):
        pipe, data, table = rt.TPipe(core), rt.TBuf(), rt.TBuf()
        pipe.init_buffer(data, 1024)
        pipe.init_buffer(table, 64)
        tile, held = data.get("float32"), table.get("int32")
        if way == "global":
            held = lengths
        elif way == "padded":
            rt.data_copy_pad(held, lengths, rt.DataCopyExtParams(1, 32), rt.DataCopyPadExtParams(True, 2, 0, 0))
            held = held[2]
        else:
            rt.data_copy(held, lengths, 8)
        pipe.fence("MTE2_V")
        if way == "doubled":
            rt.muls(held, held, 2, 4)
        if way == "gathered":
            rt.duplicate(tile, 0, 128)
            rt.gather(tile[128], tile, held.reinterpret_cast("uint32"), 0, 8)
        pipe.fence("V_MTE2")
        for row in range(8):
            rt.data_copy(tile, x[64 * row], held.get_value(row))
            pipe.fence("MTE2_MTE3")
            rt.data_copy(y[64 * row], tile, held.get_value(row))
            pipe.fence("MTE3_MTE2")

    return rows


@pytest.mark.parametrize("way", ["global", "copied", "padded", "gathered"])
def test_an_index_tensor_is_read_without_the_others(way):
    result = al.analyze(rows_kernel(way).problem(x=HUGE, lengths=LENGTHS), "910B2")
    assert result.legal
    assert result.gm_write_bytes.sum() == 4 * LENGTHS.sum()


def test_an_index_that_the_kernel_changes_has_its_new_value():
    result = al.analyze(
        rows_kernel("doubled").problem(x=al.TensorSpec(512, "float32"), lengths=LENGTHS // 16 * 8), "910B2"
    )
    assert result.gm_write_bytes.sum() == 4 * (2 * (0 + 32 + 8 + 0) + 8 + 0 + 0 + 16)
