"""A better planner for the causal conv's host code. It sees only shapes, and its integers port to C++ line by line.

Costs are in the time of one channel of one token, rounded from the 910B's time model.
"""

from ascend_lab._util.arguments import a_type
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import ROW_CAPACITY, CausalConv1dTiling
from ascend_lab.kernels.causal_conv1d.vendor import planner

TOKEN_OVERHEAD = 880  # a token's instruction heads and barriers
CHUNK_OVERHEAD = 2000  # a chunk's waits; loading its weights and state also costs by the width
BLOCK_OVERHEAD = 100  # launching one block
MOST_PADS = 7  # graph sizes go up in eights
PADDED_SLACK = 600  # about 1 % of a small launch
SPREAD_WEIGHT = 4  # our choice: the cost with the sequences spread out counts this many times that with them bunched


def even_tiling(problem: CausalConv1d, chip: Chip | str) -> CausalConv1dTiling:
    """Cuts the channels into equal tiles, as many as costs least. Pass it to `compare` as the candidate."""
    if not isinstance(problem, CausalConv1d):
        raise ArgumentError(f"even_tiling plans the causal conv, not {a_type(problem)}.")
    registry.kernel_on(problem, chip := Chip.load(chip))  # refuses a chip that cannot run it
    vendor, shape = planner.vendor_tiling(problem, chip), (problem.dim, problem.num_tokens, problem.batch)
    if problem.prefill:
        base_dim, token_block_size = plan_prefill(*shape, chip.vector_cores, vendor.base_dim, vendor.token_block_size)
        return CausalConv1dTiling(base_dim=base_dim, token_block_size=token_block_size)
    pads = 0 if problem.cache_indices is None else MOST_PADS
    base_dim, block_dim = plan_decode(*shape, chip.vector_cores, vendor.base_dim, vendor.block_dim, pads)
    return CausalConv1dTiling(base_dim=base_dim, block_dim=block_dim)


def plan_prefill(dim: int, tokens: int, batch: int, cores: int, old_width: int, old_block: int) -> tuple[int, int]:
    """The host cannot see whether the sequences are spread over the cores or bunched on one, as decodes are.

    So a cut replaces the vendor's only if it is no worse either way, even if a sequence's end falls inside one of its
    tiles and inside none of the vendor's.
    """

    def cost(width: int, block: int, chunks: int) -> int:
        launch = ceil_div(dim, width) * ceil_div(tokens, block) * BLOCK_OVERHEAD
        each_token = width + TOKEN_OVERHEAD
        each_chunk = 3 * width // 2 + CHUNK_OVERHEAD
        return launch + block * each_token + min(chunks, batch, block) * each_chunk

    old_spread, old_bunched = cost(old_width, old_block, 1), cost(old_width, old_block, batch)
    best, least = (old_width, old_block), SPREAD_WEIGHT * old_spread + old_bunched
    for tiles in range(ceil_div(dim, ROW_CAPACITY), cores + 1):
        width = round_up(ceil_div(dim, tiles), 16)
        block = ceil_div(tokens, cores // ceil_div(dim, width))
        spread, bunched = cost(width, block, 2), cost(width, block, batch)
        if spread <= old_spread and bunched <= old_bunched and SPREAD_WEIGHT * spread + bunched < least:
            best, least = (width, block), SPREAD_WEIGHT * spread + bunched
    return best


def plan_decode(
    dim: int, tokens: int, batch: int, cores: int, old_width: int, old_blocks: int, pads: int
) -> tuple[int, int]:
    """The host cannot see how many of the last `pads` slots are padding, so a cut must hold up under each count."""

    def cost(width: int, blocks: int, live: int) -> int:
        task = ceil_div(tokens, batch) * (width + TOKEN_OVERHEAD) + width + CHUNK_OVERHEAD
        rounds = ceil_div(live * ceil_div(dim, width), blocks)
        return rounds * task + blocks * BLOCK_OVERHEAD

    best, fewest = (old_width, old_blocks), ceil_div(dim, ROW_CAPACITY)
    for tiles in range(fewest, fewest + cores):
        width = round_up(ceil_div(dim, tiles), 16)
        tasks = batch * ceil_div(dim, width)
        for blocks in (ceil_div(tasks, ceil_div(tasks, cores)), min(tasks, cores)):
            if cost(width, blocks, batch) < cost(*best, batch) and all(
                cost(width, blocks, live) <= cost(old_width, old_blocks, live) + PADDED_SLACK
                for live in range(max(batch - pads, 1), batch)
            ):
                best = width, blocks
    return best
