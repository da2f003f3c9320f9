"""Seeded serving steps: what a saturated server with chunked prefill sends through the causal conv."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of, whole, wholes
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.workloads.presets import conv_of, table

MOST_STEPS = 100_000
_SPECULATIVE_WIDTH = 4  # the only one with which the operator speculates

ServingStep = dict[str, dict[str, Any]]  # the batch of each launch, by its name within the step


def traffic(
    model: str | None = None,
    tp: int | None = None,
    prompts: str | Iterable[int] = "chat",
    *,
    steps: int = 100,
    mode: str = "prefill",
    budget: int = 4096,
    max_seqs: int = 128,
    speculative: int = 0,
    seed: int = 0,
    **conv: Any,
) -> Workload:
    """Steps of one of `models()`, sharded `tp` ways; or of your own conv, given as `dim=`, `width=`, `bias=` and so on.

    `prompts` is "chat", "code" or "summary", drawn from that trace's lengths; or your own lengths, which are taken in
    order and then again in shuffled order. A step has at most `budget` tokens and `max_seqs` sequences.

    A "prefill" step fills the budget with prompts, and cuts the last, which goes on in the next step. A "mixed" step
    starts with one token for each request that is decoding. A "decode" step has 1 to `max_seqs` such requests, each
    with `speculative` draft tokens more. With `speculative`, a "mixed" step is two launches, as in vllm-ascend:
    "step 7 update" for the requests that are decoding, and then "step 7 prefill" for the prompts.
    """
    one_of("mode", mode, ("prefill", "mixed", "decode"))
    steps, budget, max_seqs, speculative, seed = (
        _within(name, value, least, most)
        for name, value, least, most in (
            ("steps", steps, 1, MOST_STEPS),
            ("budget", budget, 1, 2**24),
            ("max_seqs", max_seqs, 1, 2**16),
            ("speculative", speculative, 0, 15),
            ("seed", seed, 0, 2**63),
        )
    )
    if speculative and mode == "prefill":
        raise ArgumentError(f"speculative={speculative} needs mode='decode' or 'mixed', not {mode!r}.")
    for name in conv:
        one_of("keyword", name, ("dim", "width", "bias", "activation", "dtype"))
    if "dim" in conv and tp is not None:
        raise ArgumentError("dim is the channels on one rank, so tp would have no effect. Divide dim instead.")
    conv, rng = conv_of(model, tp) | conv, np.random.default_rng(seed)
    lengths = _prompt_lengths(prompts, rng)
    if mode == "decode":
        batches = _decode_steps(rng, min(max_seqs, budget // (speculative + 1)), speculative)
    else:
        reply = table("causal_conv1d")["prompts"][prompts if isinstance(prompts, str) else "chat"]["median_reply"]
        batches = _prefill_steps(lengths, budget, max_seqs, reply if mode == "mixed" else 0, speculative, rng)
    launches = {
        f"step {index} {name}".strip(): CausalConv1d(**batch, **conv)
        for index, step in enumerate(itertools.islice(batches, steps))
        for name, batch in step.items()
    }
    return Workload.of(launches)


def _within(name: str, value: object, least: int, most: int) -> int:
    if not least <= (number := whole(name, value)) <= most:
        raise ArgumentError(f"{name}={number} is outside {least} to {most:,}.")
    return number


def _prompt_lengths(prompts: str | Iterable[int], rng: np.random.Generator) -> Iterator[int]:
    if isinstance(prompts, str):
        known = table("causal_conv1d")["prompts"]
        points, shares = known[one_of("prompts", prompts, known)]["lengths"], table("causal_conv1d")["percentiles"]
        return (round(float(np.interp(rng.uniform(0, 100), shares, points))) for _ in itertools.count())
    own = wholes("prompts", prompts)
    if not own or min(own) < 1:
        raise ArgumentError("prompts must be one or more lengths, each at least 1.")
    shuffles = (rng.permutation(own).tolist() for _ in itertools.count())
    return itertools.chain(own, itertools.chain.from_iterable(shuffles))


def _prefill_steps(
    lengths: Iterator[int], budget: int, max_seqs: int, reply: int, speculative: int, rng: np.random.Generator
) -> Iterator[ServingStep]:
    """A request whose prompt is done decodes until it has `reply` tokens. One place and token are kept for a prompt."""
    tokens_each, rest, decoding = speculative + 1, 0, list[int]()
    if speculative and budget <= tokens_each:
        raise ArgumentError(f"budget={budget} holds no prompt token beside a sequence of {tokens_each} tokens.")
    while True:
        riding = min(len(decoding), max_seqs - 1, (budget - 1) // tokens_each)
        accepted = rng.integers(1, tokens_each + 1, riding).tolist() if speculative else [1] * riding
        decoding[:riding] = [left - count for left, count in zip(decoding, accepted, strict=False) if left > count]
        seq_lens, resumed, room = list[int](), list[bool](), budget - riding * tokens_each
        while room and riding + len(seq_lens) < max_seqs:
            resumed.append(rest > 0)
            rest = rest or next(lengths)
            seq_lens.append(min(rest, room))
            rest, room = rest - seq_lens[-1], room - seq_lens[-1]
            if reply > 0 and not rest:
                decoding.append(reply)
        if not speculative:
            yield {"": {"seq_lens": [1] * riding + seq_lens, "has_initial_state": [True] * riding + resumed}}
            continue
        update = {"seq_lens": [tokens_each] * riding, "mode": "decode", "num_accepted_tokens": accepted}
        # Both launches use one cache, which has rows for the drafts.
        state_len = _SPECULATIVE_WIDTH - 1 + speculative
        prefill = {"seq_lens": seq_lens, "has_initial_state": resumed, "state_len": state_len}
        yield {"update": update, "prefill": prefill} if riding else {"prefill": prefill}


def _decode_steps(rng: np.random.Generator, most: int, speculative: int) -> Iterator[ServingStep]:
    if not most:
        raise ArgumentError(f"The budget holds no sequence of {speculative + 1} tokens.")
    while True:
        batch = int(rng.integers(1, most + 1))
        accepted = rng.integers(1, speculative + 2, batch) if speculative else None
        yield {"": {"seq_lens": [speculative + 1] * batch, "mode": "decode", "num_accepted_tokens": accepted}}
