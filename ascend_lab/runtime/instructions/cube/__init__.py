"""The instructions of a cube core."""

from ascend_lab.runtime.instructions.cube.matrices import (
    FixpipeParams,
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData3DParamsV2,
    MmadParams,
    fixpipe,
    init_const_value,
    load_data,
    mmad,
    set_hf32_mode,
)
