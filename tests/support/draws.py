"""Seeded random problems and legal tilings. The tilings follow the documented rules, not the package's code."""

import math

import ascend_lab as al


def ceil_div(a, b):
    return -(-a // b)


def up(a, b):
    return ceil_div(a, b) * b


def divisors(n):
    return [d for d in range(1, n + 1) if n % d == 0]


def causal_problem(rng):
    batch, decode, batched = rng.randint(1, 7), rng.random() < 0.5, rng.random() < 0.25
    speculative = decode and rng.random() < 0.5
    width = 4 if speculative else rng.randint(2, 4)
    lengths = [rng.choice([0, 1, 1, 2, 3, 4] if decode else [0, 1, 2, 3, 5, 17, 40]) for _ in range(batch)]
    if batched or not sum(lengths) or (decode and sum(lengths) == batch):
        lengths = [max(lengths[0], 1)] * batch
    lines = batch + rng.randint(0, 3)
    slots = [slot if rng.random() < 0.85 else -1 for slot in rng.sample(range(lines), batch)]
    state_len = width - 1 + (max(lengths) - 1 if speculative else 0) + rng.randint(0, 2)
    padding = 0 if batched or decode else rng.choice([0, 0, 3])
    return al.CausalConv1d(
        lengths,
        dim=16 * rng.randint(1, 12),
        width=width,
        dtype=rng.choice(["float16", "bfloat16"]),
        bias=rng.random() < 0.5,
        activation=rng.choice(["silu", None]),
        mode="decode" if decode else "prefill",
        has_initial_state=None if decode or rng.random() < 0.3 else [rng.random() < 0.7 for _ in lengths],
        cache_indices=rng.choice([None, slots]),
        num_cache_lines=lines,
        state_len=state_len,
        num_accepted_tokens=[rng.randint(1, state_len - 2) for _ in lengths] if speculative else None,
        first_token=padding // 2,
        num_tokens=sum(lengths) + padding,
        batched=batched,
    )


def causal_tiling(rng, problem, chip):
    base_dim = 16 * rng.randint(ceil_div(problem.dim // 16, chip.vector_cores), problem.dim // 16 + 1)
    if problem.mode == "decode":
        return al.CausalConv1dTiling(base_dim=base_dim, block_dim=rng.randint(1, chip.vector_cores + 5))
    least = ceil_div(problem.num_tokens, chip.vector_cores // ceil_div(problem.dim, base_dim))
    return al.CausalConv1dTiling(base_dim=base_dim, token_block_size=least + rng.choice([0, 0, 1, 2, 9, 200]))


def conv3d_problem(rng, scale=1):
    """`scale` stretches the planes and the channels."""
    dtype = rng.choice(["float16", "bfloat16", "float32"])
    options = {"dtype": dtype, "bias": rng.random() < 0.6, "hf32": rng.random() < 0.4}
    batch, space = rng.randint(1, 3), [rng.randint(1, 6), rng.randint(1, 12 * scale), rng.randint(1, 14 * scale)]
    if rng.random() < 0.2:
        return al.Conv3d(
            (batch, rng.randint(1, 70 * scale), *space), rng.randint(1, 70 * scale), 1, layout="NCDHW", **options
        )
    groups = rng.choice([1, 1, 1, 2, 3, 5, 6, 20, 34])
    cin, cout = (rng.randint(1, max(60 * scale // groups, 12)) * groups for _ in range(2))
    kernel, stride, dilation = (
        [rng.choice(values) for _ in range(3)] for values in ([1, 2, 3, 3], [1, 1, 2, 3], [1, 1, 2, 3])
    )
    padding = [(rng.choice([0, 0, 1, 2, 5]), rng.choice([0, 0, 1, 2, 5])) for _ in range(3)]
    space = [
        max(size, (k - 1) * d + 1 - sum(p)) for size, k, d, p in zip(space, kernel, dilation, padding, strict=True)
    ]
    return al.Conv3d((batch, cin, *space), cout, kernel, stride, padding, dilation, groups, **options)


def conv3d_tiling(rng, problem, chip):
    """Draws tilings of a legal form until one also fits and meets no vendor defect."""
    record = al.to_record(problem, chip)
    c0, c1, kd = record["cin0"], record["cin1"], problem.kernel_size[0]
    slab, fractals = c0 * math.prod(problem.kernel_size[1:]), ceil_div(record["coutOpt"], 16)
    chunks = [slab * j for j in (*divisors(c1), *range(2 * c1, kd * c1 + 1, c1))]
    if problem.pointwise and c0 == 8:
        chunks = range(16, max(16, c1 * c0) + 1, 16)
    unit = 16 if problem.pointwise else c0

    def tile_and_block(share):
        tile = 16 * rng.randint(1, min(ceil_div(share, 16), rng.choice([2, 8, 32])))
        return tile, rng.choice([tile, tile * rng.randint(1, ceil_div(share, tile)), up(share, 16)])

    while True:
        split = {name: rng.choice([1, 1, 1, 2, 3, 5]) for name in ("batch_dim", "do_dim", "m_dim")}
        split |= {"n_dim": rng.choice(divisors(fractals)), "group_dim": rng.choice(divisors(record["groupOpt"]))}
        if math.prod(split.values()) > chip.cube_cores:
            continue
        m_l0, m_al1 = tile_and_block(ceil_div(record["orgHo"] * record["orgWo"], split["m_dim"]))
        n_l0, n_bl1 = tile_and_block(16 * fractals // split["n_dim"])
        bypass = not problem.pointwise and rng.random() < 0.3
        k_al1, k_bl1 = rng.choice([*chunks, chunks[-1]]), 0 if bypass else rng.choice([*chunks, chunks[-1]])
        tiling = al.Conv3dTiling(
            **split,
            m_l0=m_l0,
            n_l0=n_l0,
            k_l0=rng.choice([k for k in range(unit, 4096, unit) if k_al1 % k == k_bl1 % k == 0]),
            m_al1=m_al1,
            k_al1=k_al1,
            k_bl1=k_bl1,
            n_bl1=0 if bypass else n_bl1,
            iterate_mn_order=rng.randint(0, 1),
            bl1_bypass=bypass,
            bias_full_load=problem.bias and rng.random() < 0.5,
            **{f"double_{name}": rng.random() < 0.5 for name in ("l0a", "l0b", "l0c", "al1", "bl1")},
        )
        reason = al.sweep(problem, chip, tiling, "hold", m_l0=[m_l0]).reason.item()
        if not reason:
            return tiling
        assert reason.endswith("_overflow") or reason.startswith("short_group"), (problem, tiling, reason)


def stream_launch(rng, chip, least, most):
    """A fill or an element-wise problem of so many elements, and a legal tiling."""
    elements, op = (
        rng.randint(least, most),
        rng.choice(["fill", "add", "div", "muls", "exp", "gelu", "mish", "cast", "addn"]),
    )
    dtype = rng.choice(["float16", "bfloat16", "float32", *["int32"] * (op in ("fill", "add", "muls", "cast", "addn"))])
    options = {
        "cast": {"out_dtype": rng.choice(["float16", "float32", "int8"])},
        "muls": {"scalar": 3},
        "addn": {"num_inputs": 4},
    }
    problem = (
        al.Fill(elements, dtype, 3) if op == "fill" else al.Elementwise(op, elements, dtype, **options.get(op, {}))
    )
    tile_length = 32 * rng.choice([16, 33, 64, 128, 256])
    start = al.StreamTiling(block_dim=rng.choice([1, 7, 24, 48]), tile_length=tile_length, buffers=rng.randint(1, 3))
    return problem, al.plan(problem, chip, start)


def real_layer(rng):
    """A conv3d of a size that networks have, whose whole launch simulates in seconds. Two in three are thin."""
    while True:
        is_thin = rng.random() < 2 / 3
        widths = [3, 8, 16, 24, 32, 45, 48, 54, 64] if is_thin else [64, 96, 128, 160, 192, 256, 384, 512]
        cin, cout = rng.choice(widths), rng.choice(widths[1:])
        kernel = rng.choice([(3, 3, 3), (3, 3, 3), (1, 3, 3), (3, 1, 1), (5, 1, 1), (1, 1, 1), (1, 7, 7), (3, 5, 5)])
        sides = [28, 56, 64, 90, 112, 160, 224] if is_thin else [7, 14, 28, 30, 45, 56, 104]
        shape = (
            rng.choice([1, 1, 2, 4]),
            cin,
            rng.choice([2, 4, 5, 8, 13, 16, 32]),
            rng.choice(sides),
            rng.choice(sides),
        )
        options = {"bias": rng.random() < 0.5, "dtype": rng.choice(["float16", "float16", "bfloat16", "float32"])}
        if kernel == (1, 1, 1) and rng.random() < 0.5:
            problem = al.Conv3d(shape, cout, 1, layout="NCDHW", **options)
        else:
            groups = cin if is_thin and rng.random() < 0.15 else 1
            stride, padding = rng.choice([1, 1, 1, (1, 2, 2), 2]), [size // 2 for size in kernel]
            problem = al.Conv3d(shape, cin if groups > 1 else cout, kernel, stride, padding, groups=groups, **options)
        if 2e8 < problem.macs < 1e11:
            return problem
