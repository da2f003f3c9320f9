"""Making a causal conv problem, and what `check` says of its metadata."""

import numpy as np
import pytest
import xarray as xr
from vectors import as_stored, shaped

import ascend_lab as al

CHIP = al.Chip.load("910B2")


def from_offsets(offsets, x_shape, run_mode, **more):
    state = shaped((len(offsets) - 1, 3, 32), "bf16")
    tensors = shaped(x_shape, "bf16"), shaped((4, 32), "bf16"), None, state
    return al.CausalConv1d.from_tensors(*tensors, np.int32(offsets), activation_mode=1, run_mode=run_mode, **more)


def test_both_constructors_give_the_same_problem():
    x = xr.DataArray(shaped((32, 8), "bf16"), dims=["channel", "token"])
    problem = al.CausalConv1d.from_tensors(
        x=x,
        weight=shaped((4, 32), "bf16"),
        conv_states=shaped((4, 3, 32), "bf16"),
        query_start_loc=xr.DataArray(np.int32([0, 3, 8])),
        cache_indices=np.int32([3, 1]),
        initial_state_mode=np.array([True, True]),
        activation_mode=1,
    )
    assert problem == al.CausalConv1d(np.array([3, 5]), 32, dtype=x.dtype, has_initial_state=True, cache_indices=[3, 1])


def test_replace_derives_the_defaults_again_and_keeps_what_was_given():
    problem = al.CausalConv1d([3], 32, has_initial_state=True, state_len=7).replace(seq_lens=[1, 2, 3])
    assert (problem.num_tokens, problem.num_cache_lines, problem.state_len) == (6, 3, 7)
    assert problem.has_initial_state == (True,) * 3


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: al.CausalConv1d([], 32), "empty_batch"),
        (lambda: al.CausalConv1d([0], 32), "no_plan"),
        (lambda: al.CausalConv1d([4, -1], 32, mode="decode"), "qsl_values"),
        (lambda: al.CausalConv1d([4], 40), "dim_align"),
        (lambda: al.CausalConv1d([4], 32, width=5), "width"),
        (lambda: al.CausalConv1d([4], 32, dtype=np.float32), "data_dtype"),
        (lambda: al.CausalConv1d([4], 32, activation="relu"), "attr"),
        (lambda: al.CausalConv1d([4], 32, has_initial_state=[True, False]), "init_shape"),
        (lambda: al.CausalConv1d([4, 2], 32, batched=True), "x_shape"),
        (lambda: al.CausalConv1d(4, 32), "invalid"),
        (lambda: from_offsets([0, 5, 3], (8, 32), run_mode=0), "qsl_values"),
        (lambda: from_offsets([0, 5, 9], (8, 32), run_mode=0), "qsl_values"),
    ],
)
def test_what_the_operator_refuses_raises(make, code):
    with pytest.raises(al.ProblemError) as refusal:
        make()
    assert refusal.value.code == code


def decode(lengths, **options):
    return al.CausalConv1d(lengths, 32, mode="decode", **options)


@pytest.mark.parametrize(
    ("rule", "words", "faulty", "clean"),
    [
        (
            "shared_slot",
            "sequences 0 and 2",
            decode([1] * 3, cache_indices=[4, 1, 4]),
            decode([1] * 3, cache_indices=[-1, 1, -1]),
        ),
        (
            "slot_out_of_range",
            "sequence 1 slot -2",
            decode([1, 1], cache_indices=[0, -2]),
            decode([1, 1], cache_indices=[0, -2], pad_slot_id=-2),
        ),
        ("offsets_ignored", "sequence 0 gets rows 0 to 1", decode([2, 0]), decode([2, 0, 1, 2])),
        (
            "offsets_ignored",
            "three dimensions",
            from_offsets([0, 1, 6], (2, 3, 32), 0),
            from_offsets([0, 3, 6], (2, 3, 32), 0),
        ),
        (
            "bad_offsets",
            "sequence 1 rows 4 to 9",
            from_offsets([0, 4, 9], (8, 32), 1),
            from_offsets([0, 4, 8], (8, 32), 1),
        ),
        (
            "offsets_ignored",
            "sequence 3 gets rows 3 to 4",
            decode([1, 1, 1, 0], num_tokens=4, cache_indices=[1, 2, 3, 4]),
            decode([1, 1, 0, 0], num_tokens=4, cache_indices=[1, 2, -1, -1]),
        ),
        ("padded_rows", "3 of 8 rows", from_offsets([1, 4, 6], (8, 32), 0), from_offsets([0, 0, 8], (8, 32), 0)),
        (
            "state_too_short",
            "state_len=6",
            decode([4], num_accepted_tokens=[1], state_len=5),
            decode([4], num_accepted_tokens=[1]),
        ),
        (
            "accepted_clamped",
            "is 5 for sequence 0",
            decode([2], num_accepted_tokens=[5], state_len=6),
            decode([2], num_accepted_tokens=[4]),
        ),
    ],
)
def test_each_metadata_mistake_is_found_and_its_twin_is_clean(rule, words, faulty, clean):
    (finding,) = al.check(faulty, CHIP)
    assert finding.rule == rule
    assert words in finding.message
    assert al.check(clean, CHIP) == []
    assert al.analyze(faulty, CHIP).legal
    if finding.severity == "error":
        with pytest.raises(al.TilingError, match=rule):
            al.run(faulty, CHIP)
    verification = al.verify(faulty, CHIP, outputs=al.run(faulty, CHIP, strict=False))
    assert verification.values_agree
    assert (rule in repr(verification)) == (not verification.passed) == (finding.severity == "error")
    assert al.verify(clean, CHIP).passed


def test_the_table_of_sequences_says_what_each_reads_and_writes():
    flags, slots = [True, False, True, True, True], [4, 2, 3, -1, 9]
    batch = al.CausalConv1d([3, 2, 0, 1, 1], 16, has_initial_state=flags, cache_indices=slots, num_cache_lines=5)
    assert batch.sequences().fillna(-1).to_numpy().tolist() == [
        [0, 3, 4, 4, ""],
        [3, 2, -1, 2, ""],
        [5, 0, -1, -1, "it has no tokens"],
        [5, 1, -1, -1, "it has the pad slot"],
        [6, 1, -1, -1, "its slot is out of range"],
    ]


def test_check_names_the_other_requests_slots_that_a_batch_would_write():
    step = al.CausalConv1d([1, 1, 1], 16, mode="decode", num_cache_lines=8)
    error, warning = al.check(step, "910B2", live_slots={1, 2, 7})
    assert (error.severity, warning.rule) == ("error", "implicit_slots")
    assert "slot 1 by sequence 1, slot 2 by sequence 2. Without cache_indices" in error.message
    assert al.check(step.replace(cache_indices=[0, 3, -1]), "910B2", live_slots=[1, 2, 7]) == []


def test_the_mend_for_a_short_state_also_holds_the_accepted_count():
    short = decode([2, 2], num_accepted_tokens=[4, 1], state_len=3)
    assert all("state_len=6" in finding.message for finding in al.check(short, CHIP))
    assert al.check(short.replace(state_len=6), CHIP) == []


def test_a_slot_must_fit_its_index_type():
    wide, vast = decode([1], cache_indices=[2**32]), CHIP.replace(gm_bytes=2**40)
    assert [finding.rule for finding in al.check(wide, vast)] == ["slot_overflow"]
    assert al.check(wide.replace(index_format=al.IndexFormat(cache_indices="int64")), vast) == []


def test_a_mask_is_not_taken_for_live_slots():
    with pytest.raises(al.ArgumentError, match="not a mask"):
        al.check(decode([1]), CHIP, live_slots=np.array([False, False, True]))


@pytest.mark.parametrize(
    ("offsets", "words"),
    [([0, 7, 20], "sequence 1 rows 7 to 20. But x has only 16"), ([0, 3, 0, 0], "sequence 1 rows 3 to 0.*repeating")],
)
def test_bad_prefill_offsets_name_the_field_the_sequence_and_the_mend(offsets, words):
    with pytest.raises(al.ProblemError, match=f"query_start_loc.*{words}"):
        from_offsets(offsets, (16, 32), 0)


@pytest.mark.parametrize(
    ("x", "weight", "mend"),
    [((16, 64), (64, 1, 4), r"weight\[:, 0\].T"), ((16, 64), (64, 4), "weight.T"), ((64, 16), (64, 4), "last in x")],
)
def test_the_gpus_layouts_are_recognised(x, weight, mend):
    x, weight, state = (np.zeros(shape, np.float16) for shape in (x, weight, (8, 3, 64)))
    with pytest.raises(al.ProblemError, match=mend):
        al.CausalConv1d.from_tensors(x, weight, None, state, [0, 16])


def test_run_says_how_to_mend_a_tensor():
    step = decode([1] * 8)
    inputs = {name: as_stored(tensor) for name, tensor in al.example_inputs(step).items()}
    with pytest.raises(al.ArgumentError, match=r"state.transpose\(0, 2, 1\)"):
        al.run(step, CHIP, inputs=inputs | {"state": inputs["state"].swapaxes(1, 2)})
    with pytest.raises(al.ArgumentError, match=r"weight.view\('bfloat16'\)"):
        al.run(step, CHIP, inputs=inputs | {"weight": inputs["weight"].view("uint16")})
