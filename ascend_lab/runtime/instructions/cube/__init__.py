"""The instructions of a cube core."""

from ascend_lab.runtime.instructions.cube.cube_params import (
    CFG_NZ,
    CFG_ROW_MAJOR,
    CO2Layout,
    FixpipeParams,
    FixpipeParamsV220,
    HF32Mode,
    InitConstValueParams,
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
    MmadParams,
    QuantMode_t,
)
from ascend_lab.runtime.instructions.cube.fills import fill, init_const_value
from ascend_lab.runtime.instructions.cube.loads import load_data, load_data_with_transpose
from ascend_lab.runtime.instructions.cube.products import mmad, set_hf32_mode
from ascend_lab.runtime.instructions.cube.results import fixpipe
