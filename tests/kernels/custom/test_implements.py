"""A decorated function as another kernel for a problem that exists."""

import dataclasses
import functools
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import own_variants
import pytest
from own_variants import by_channels, in_place_relu, strips
from row_sum import RowSum

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.formats.export.python_source import python_source
from ascend_lab.kernels import registry

CHIP = al.Chip.load("910B2").replace(vector_cores=4)
CONV, RELU = al.CausalConv1d([3, 2], 64), al.Elementwise("relu", 2048)


def for_conv(function=strips.function, **options):
    return al.kernel(**{"implements": al.CausalConv1d, "space": strips.space} | options)(function)


def seen_by(problem, inputs=None, **options):
    """What a function that takes everything is given, with each tensor's shape and first value."""
    seen = {}

    def look(core, problem, chip, **tensors):
        seen.update(problem=problem, chip=chip, kind=core.kind)
        seen.update({name: None if each is None else each.shape for name, each in tensors.items()})

    al.simulate(problem.using(al.kernel(implements=type(problem), **options)(look)), CHIP, inputs=inputs)
    return seen


def errors(problem):
    return [finding.message for finding in al.check(problem, CHIP) if finding.severity == "error"]


def test_it_computes_the_problem_from_its_tensors_and_may_skip_what_the_vendor_skips():
    ragged = al.CausalConv1d(
        [3, 0, 2, 1], 80, 3, bias=True, has_initial_state=[1, 0, 0, 1], cache_indices=[2, 1, -1, 0], num_tokens=8
    )
    assert al.verify(ragged.using(strips), CHIP).passed
    assert [finding.rule for finding in al.check(ragged.using(strips), CHIP)] == ["padded_rows"]
    assert al.run(ragged.using(strips), CHIP)["state"].equals(al.run(ragged, CHIP)["state"])
    shared = CONV.replace(cache_indices=[1, 1]).using(strips)
    assert "shared_slot" in [finding.rule for finding in al.check(shared, CHIP)]


def test_the_function_gets_the_tensors_as_the_vendors_kernel_has_them():
    seen = seen_by(CONV, workspace=lambda problem: {"rows": al.TensorSpec((problem.batch, 7), "float32")})
    assert (seen.pop("problem").using("default"), seen.pop("chip"), seen.pop("kind")) == (CONV, CHIP, "vector")
    present = {"x": (5, 64), "weight": (4, 64), "state": (2, 3, 64), "y": (5, 64), "rows": (2, 7)}
    absent = dict.fromkeys(["bias", "cache_indices", "has_initial_state", "num_accepted_tokens"])
    assert seen == present | absent | {"query_start_loc": (3,)}
    assert seen_by(al.Fill(8))["fill_value"] == (1,)
    assert seen_by(RELU, workspace=lambda x: {"copy": x})["copy"] == (2048,)
    product = seen_by(al.Matmul(16, 32, 48, b_layout="column"))
    assert (product["kind"], product["b"], product["bias"]) == ("cube", (32, 48), None)


def test_a_conv3d_has_its_packed_values_and_the_same_conversions():
    layer, values = al.Conv3d((1, 3, 1, 2, 2), 16, 1, bias=False, layout="NDC1HWC0"), []

    @al.kernel(implements=al.Conv3d, core_kind="vector")
    def peek(core, x):
        values[:] = [x.shape, *(float(x.get_value(place)) for place in (1, 3, 16))]

    inputs = {"x": np.arange(1, 13, dtype="float16").reshape(1, 3, 1, 2, 2), "weight": np.ones((16, 3, 1, 1, 1), "f2")}
    ours = al.simulate(layer.using(peek), CHIP, inputs=inputs).summary
    assert values == [(1, 1, 1, 2, 2, 16), 5, 0, 2]  # channel 1, a channel of padding, and the next pixel
    assert ours["conversion_time_us"] == al.analyze(layer, CHIP)["conversion_time_us"] > 0


def test_leaving_out_what_the_vendor_writes_is_an_error_and_no_gain():
    def forgetful(core, *, channels, **tensors):
        wanted = {name: tensors[name] for name in ("x", "weight", "bias", "y", "query_start_loc", "cache_indices")}
        strips.function(core, **wanted, state=tensors["bin"], has_initial_state=None, problem=CONV, channels=channels)

    problem = CONV.using(for_conv(forgetful, workspace=lambda state: {"bin": state}))
    assert errors(problem) == [  # 2 slots of 3 rows
        "384 elements of state are never written, but the vendor's kernel writes them. The first is element 0."
    ]
    row = al.compare([problem], CHIP, al.vendor_tiling).iloc[0]
    assert (row["reason"], np.isnan(row["speedup"])) == ("unwritten_output", True)
    with pytest.raises(al.TilingError, match="never written"):
        al.tune(problem, CHIP, budget=2)


def test_what_must_be_written_follows_the_drafts_the_dummies_and_a_users_own_default_kernel():
    def idle(core):
        pass

    def missing(problem):
        found = errors(problem.using(al.kernel(implements=type(problem))(idle)))
        return [(int(each.split()[0]), int(each.split()[-1][:-1])) for each in found]

    drafts = al.CausalConv1d([3, 2], 16, mode="decode", num_accepted_tokens=[1, 2], cache_indices=[2, 1])
    assert missing(drafts) == [(5 * 16, 0), ((2 + 3 + 2 + 2) * 16, 1 * 5 * 16)]  # each keeps 2 rows and its drafts
    assert missing(al.CausalConv1d([1, 0], 16, mode="decode", cache_indices=[1, 0], num_tokens=2)) == [
        (16, 0),
        (48, 48),
    ]
    assert missing(RowSum((32, 512))) == [(32, 0)]


def test_two_kernels_of_one_name_are_two_kernels():
    slow = for_conv(tiling_struct_bytes=10_000)
    one, other = CONV.using(strips), CONV.using(slow)
    assert (one.kernel_name, other.kernel_name, len({CONV, one, other, CONV.using(strips)})) == ("strips", "strips", 3)
    assert al.compare([one, other], CHIP, al.vendor_tiling)["candidate_time_us"].nunique() == 2
    for changed in (other.replace(dim=32), other.edited(seq_lens=[4]), dataclasses.replace(other, dim=32)):
        assert changed.chosen_kernel is slow
    assert other.using("default") == CONV
    assert "strips" not in registry.kernel_names(other)
    assert registry.kernel_names(other)[:2] == ["default", "blocked"]


def test_the_host_rule_gives_the_default_and_its_values_are_tried():
    problem = CONV.replace(dim=320).using(strips)
    default = al.vendor_tiling(problem, CHIP)
    assert default.as_dict() == {"block_dim": 4, "channels": 80}  # 80 is not in the space
    assert 80 in al.sweep(problem.replace(seq_lens=[1]), CHIP)["channels"]
    assert al.tune(problem, CHIP, block_dim=4).tiling == default


def test_it_starts_as_slowly_as_the_vendors_kernel_unless_it_states_its_struct():
    def start_us(problem):
        result = al.analyze(
            problem, CHIP, al.plan(problem, CHIP, **{"base_dim": 64, "token_block_size": 5} if problem == CONV else {})
        )
        assert result["block_count"] == 1
        return (result["time_us"] - result["core_time_us"].max()).item()

    assert start_us(CONV.using(strips)) == pytest.approx(start_us(CONV))
    sizes = [
        start_us(CONV.using(for_conv(tiling_struct_bytes=size))) for size in (100, lambda problem: 10 * problem.dim)
    ]
    assert sizes[1] - sizes[0] == pytest.approx(540 * CHIP.costs.tiling_read_ns_per_byte / 1000)


def test_a_tolerance_widens_what_verify_allows():
    def rough(core, x, y):
        pipe, buffer = rt.TPipe(core), rt.TBuf(rt.VECCALC)
        pipe.init_buffer(buffer, 2 * x.size)
        rt.data_copy(values := buffer.get(x.dtype), x, x.size)
        pipe.fence("MTE2_V")
        rt.relu(values, values, x.size)
        rt.muls(values, values, 1.01, x.size)
        pipe.fence("V_MTE3")
        rt.data_copy(y, values, x.size)

    kernels = (al.kernel(implements=al.Elementwise, tolerance=each)(rough) for each in (None, 0.001, 0.02))
    assert [al.verify(RELU.using(each), CHIP).passed for each in kernels] == [False, False, True]


def test_its_source_makes_the_same_problem_and_tiling():
    problem = CONV.using(strips)
    tiling = al.plan(problem, CHIP, channels=128)
    exec(python_source(problem, CHIP, tiling), made := {"strips": strips})
    assert (made["problem"], made["tiling"], repr(problem)) == (problem, tiling, f"{CONV!r}.using(strips)")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process takes seconds to start")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_another_process_runs_a_top_level_kernel_and_refuses_any_other(monkeypatch):
    here = al.compare([RELU], CHIP, in_place_relu)
    with ProcessPoolExecutor(1) as executor:
        assert al.compare([RELU], CHIP, in_place_relu, executor=executor).equals(here)
        with pytest.raises(al.ArgumentError, match="not at the top level"):
            al.compare([CONV], CHIP, for_conv(), executor=executor)
    sent = pickle.dumps(strips)
    monkeypatch.setattr(own_variants, "strips", for_conv(host=by_channels, tiling_struct_bytes=8))
    with pytest.raises(al.ArgumentError, match="has another kernel strips"):
        pickle.loads(sent)


def analyzed(function=strips.function, **options):
    return al.analyze(CONV.using(for_conv(function, **options)), CHIP)


def misspelt(core, x, wieght, *, channels): ...
def misspelt_option(core, x, bais=None, *, channels): ...
def coreless(x, y, *, channels): ...
def clashing(core, bias=0, *, channels): ...


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: RELU.using(strips), "strips implements CausalConv1d, not Elementwise"),
        (lambda: CONV.using(al.kernel(outputs=lambda x: {"y": x})(in_place_relu.function)), "implements=CausalConv1d"),
        (lambda: CONV.using("strips"), "No causal conv1d kernel is named 'strips'.*without quotes"),
        (lambda: CONV.using(strips.function), "not a function"),
        (lambda: strips.problem(x=1), r"CausalConv1d\(...\).using\(strips\)"),
        (lambda: for_conv(implements=CONV), "implements must be a subclass of Problem"),
        (lambda: for_conv(implements=type("Mine", (al.Fill,), {})), "No kernel is registered for Mine"),
        (lambda: for_conv(outputs=lambda x: x), "outputs= comes from the problem"),
        (lambda: for_conv(implements=None, host=by_channels), "host= needs implements="),
        (lambda: for_conv(implements=None), "needs outputs="),
        (lambda: for_conv(lambda core, channels: None), "needs a name"),
        (lambda: for_conv(host=lambda problem: {}), "lambda problem, chip:"),
        (lambda: for_conv(supports=True), "lambda problem:"),
        (lambda: for_conv(tiling_struct_bytes=0), "at least 1"),
        (functools.partial(analyzed, misspelt), "Did you mean 'weight'.*query_start_loc.*problem, chip"),
        (functools.partial(analyzed, misspelt_option), "Did you mean 'bias'"),
        (functools.partial(analyzed, coreless), "must take core first"),
        (functools.partial(analyzed, clashing), "bias is a tiling field"),
        (lambda: analyzed(host=lambda problem, chip: 4), "must return a dict"),
        (lambda: analyzed(host=lambda problem, chip: {"chanels": 64}), "Did you mean 'channels'"),
        (lambda: analyzed(supports=lambda problem: None), "True, False or a reason, not None"),
        (lambda: analyzed(workspace=lambda x: {"y": x}), "y is a workspace"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(al.ArgumentError, match=words):
        mistake()


def test_a_race_for_the_null_block_is_no_finding_but_one_for_a_requests_slot_is():
    def racing_for(slot):
        @al.kernel(implements=al.CausalConv1d, space={"block_dim": (2,)})
        def mine(core, state, problem, *, block_dim=2):
            pipe, buffer = rt.TPipe(core), rt.TBuf()
            pipe.init_buffer(buffer, 128)
            rt.duplicate(buffer.get(state.dtype), 0, 64)
            pipe.fence("V_MTE3")
            rt.data_copy(state[slot * problem.state_len * 64], buffer.get(state.dtype), 64)

        padded = al.CausalConv1d([1, 0, 0], 64, mode="decode", cache_indices=[1, 0, 0], num_tokens=3)
        return "core_race" in [finding.rule for finding in al.check(padded.using(mine), CHIP)]

    assert (racing_for(0), racing_for(1)) == (False, True)
