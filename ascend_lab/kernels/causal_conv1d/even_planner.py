"""A better planner for the causal conv's host code. It sees only shapes, and its integers port to C++ line by line.

Costs are in the time of one channel of one token, rounded from the 910B's time model.
"""

from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import Chip
from ascend_lab.integers import ceil_div, round_up
from ascend_lab.kernels.causal_conv1d import planner
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import ROW_CAPACITY, CausalConv1dTiling
from ascend_lab.kernels.protocol import require_vector_cores

TOKEN_OVERHEAD = 880  # a token's instruction heads and barriers
CHUNK_OVERHEAD = 2000  # a chunk's waits; loading its weights and state also costs by the width
BLOCK_OVERHEAD = 100  # launching one block


def even_tiling(problem: CausalConv1d, chip: Chip | str) -> CausalConv1dTiling:
    """Cuts the channels into equal tiles, as many as costs least. Pass it to `compare` as the candidate."""
    if not isinstance(problem, CausalConv1d):
        raise ArgumentError(f"even_tiling plans the causal conv, not a {type(problem).__name__}.")
    require_vector_cores(chip := Chip.load(chip), "The causal conv kernel")
    vendor, shape = planner.vendor_tiling(problem, chip), (problem.dim, problem.num_tokens, problem.batch)
    if problem.prefill:
        base_dim, token_block_size = plan_prefill(*shape, chip.vector_cores, vendor.base_dim, vendor.token_block_size)
        return CausalConv1dTiling(base_dim=base_dim, token_block_size=token_block_size)
    base_dim, block_dim = plan_decode(*shape, chip.vector_cores)
    return CausalConv1dTiling(base_dim=base_dim, block_dim=block_dim)


def plan_prefill(dim: int, tokens: int, batch: int, cores: int, old_width: int, old_block: int) -> tuple[int, int]:
    """The host cannot see whether the sequences are spread over the cores or bunched on one, as decodes are.

    So a cut replaces the vendor's only if it is no worse either way, even if a sequence's end falls inside one of its
    tiles and inside none of the vendor's.
    """

    def cost(width: int, block: int, chunks: int) -> int:
        launch = ceil_div(dim, width) * ceil_div(tokens, block) * BLOCK_OVERHEAD
        return launch + block * (width + TOKEN_OVERHEAD) + min(chunks, batch, block) * (3 * width // 2 + CHUNK_OVERHEAD)

    old_spread, old_bunched = cost(old_width, old_block, 1), cost(old_width, old_block, batch)
    best, least = (old_width, old_block), 4 * old_spread + old_bunched
    for tiles in range(ceil_div(dim, ROW_CAPACITY), cores + 1):
        width = round_up(ceil_div(dim, tiles), 16)
        block = ceil_div(tokens, cores // ceil_div(dim, width))
        spread, bunched = cost(width, block, 2), cost(width, block, batch)
        if spread <= old_spread and bunched <= old_bunched and 4 * spread + bunched < least:
            best, least = (width, block), 4 * spread + bunched
    return best


def plan_decode(dim: int, tokens: int, batch: int, cores: int) -> tuple[int, int]:
    """Each cut gets the fewest blocks that need no further round."""
    best, least, fewest = (0, 0), 0, ceil_div(dim, ROW_CAPACITY)
    for tiles in range(fewest, fewest + cores):
        width = round_up(ceil_div(dim, tiles), 16)
        tasks = batch * ceil_div(dim, width)
        rounds = ceil_div(tasks, cores)
        blocks = ceil_div(tasks, rounds)
        task = ceil_div(tokens, batch) * (width + TOKEN_OVERHEAD) + width + CHUNK_OVERHEAD
        if not least or rounds * task + blocks * BLOCK_OVERHEAD < least:
            best, least = (width, blocks), rounds * task + blocks * BLOCK_OVERHEAD
    return best
