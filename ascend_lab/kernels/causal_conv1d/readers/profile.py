"""A profiled launch of the causal conv."""

import math
from collections.abc import Mapping
from typing import Any

from ascend_lab._util.arguments import wholes
from ascend_lab._util.integers import even_parts
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.readers.profiles import Guess, ProfiledLaunch, ProfileReader


def _read(launch: ProfiledLaunch, given: Mapping[str, Any]) -> Guess:
    shapes = [() if shape == (0,) else shape for shape in (*launch.input_shapes, *[()] * 8)]
    x, weight, bias, state, offsets, slots, flags, accepted = shapes[:8]
    if len(x) not in (2, 3) or len(weight) != 2 or len(state) != 3 or 0 in x:
        raise ProblemError("Its inputs are not this operator's x, weight, bias and convStates.")
    tokens, batched = math.prod(x[:-1]), len(x) == 3
    batch = x[0] if batched or not offsets else max(offsets[0] - 1, 1)
    lengths = even_parts(tokens, batch)
    mode = "decode" if accepted or (batch == tokens and not flags) else "prefill"
    guesses: dict[str, Any] = {"seq_lens": lengths, "mode": mode, "activation": "silu", "has_initial_state": True}
    known = {"seq_lens": batched or batch in (1, tokens), "mode": flags or accepted, "has_initial_state": not flags}
    chosen = guesses | {name: given[name] for name in guesses if name in given and not known.get(name)}
    chosen["seq_lens"] = wholes("seq_lens", chosen["seq_lens"])
    if len(chosen["seq_lens"]) != batch or sum(chosen["seq_lens"]) > tokens:
        raise ProblemError(f"The given seq_lens do not fit its {batch} sequences of {tokens} tokens in all.")
    if not flags:
        del chosen["has_initial_state"]
    problem = CausalConv1d(
        **chosen,
        dim=x[-1],
        width=weight[0],
        dtype=launch.input_dtypes[0],
        bias=bool(bias),
        cache_indices=range(batch) if slots else None,
        num_cache_lines=state[0],
        state_len=state[1],
        num_accepted_tokens=[1] * batch if accepted else None,
        num_tokens=None if sum(chosen["seq_lens"]) == tokens else tokens,
        batched=batched,
    )
    assumed = {name: value for name, value in guesses.items() if name not in given and not known.get(name)}
    return Guess(problem, assumed | ({"seq_lens": "equal"} if "seq_lens" in assumed else {}))


PROFILE = ProfileReader(("CausalConv1d",), _read, ("seq_lens", "mode", "activation", "has_initial_state"))
