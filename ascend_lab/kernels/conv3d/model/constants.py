"""Sizes that the cube, its instructions or the vendor's code fix. No chip file changes them."""

BLOCK_BYTES = 32  # the unit of the on-chip memories; a block of channels fills one
FRACTAL_SIDE = 16  # the cube multiplies fractals of 16 rows, one block each
ACCUMULATOR_BYTES = 4  # L0C and the bias table hold 32-bit values, whatever the dtype
BIAS_TABLE_UNIT_BYTES = 64  # the vendor's kernel reserves and fills the bias table in these units

MAX_K_L0 = 4095  # the vendor's tiler keeps kL0 below 4096
MAX_K_AL1 = 65535  # the vendor's tiler caps kAL1 here, outside pointwise mode
LOAD3D_LIMIT = 32767  # the documented limit of Load3D's first pixel, which the vendor's tiler does not test
