"""Tensor lists and bool tensors in a user's kernel, through the verbs."""

import numpy as np
import pytest
import xarray as xr

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.formats.export.python_source import python_source

CHIP = "910B2"
SPECS = [al.TensorSpec(shape, "float32") for shape in ((4, 64), (2, 32), (8,))]


def _copy(core, pairs, change=lambda tile, count: None):
    pipe, buffer = rt.TPipe(core), rt.TBuf(rt.VECCALC)
    pipe.init_buffer(buffer, 4096)
    for source, target in pairs:
        rt.data_copy(tile := buffer.get(source.dtype), source, source.size)
        pipe.fence("MTE2_V")
        change(tile, source.size)
        pipe.fence("V_MTE3")
        rt.data_copy(target, tile, source.size)
        pipe.fence("MTE3_MTE2")


@al.kernel(
    space={"block_dim": (1, 2, 3)}, outputs=lambda xs: {"ys": xs}, reference=lambda xs: {"ys": [3 * x for x in xs]}
)
def triple(core, xs, ys, *, block_dim=2):
    mine = range(core.block_idx, rt.ListTensorDesc(xs).get_size(), block_dim)
    _copy(core, [(xs.get_data_ptr(at), ys[at]) for at in mine], lambda tile, count: rt.muls(tile, tile, 3, count))


@al.kernel(outputs=lambda mask: {"same": mask}, reference=lambda mask: {"same": mask})
def copy_half(core, mask, same, *, count=64):
    _copy(core, [(mask[:count], same)])


def test_a_list_goes_through_run_and_verify(tmp_path):
    problem, rng = triple.problem(xs=SPECS), np.random.default_rng(0)
    xs = [rng.random(spec.shape, np.float32) for spec in SPECS]
    assert al.check(problem, CHIP) == []
    result = al.run(problem, CHIP, inputs={"xs": xs})
    assert list(result) == ["ys_0", "ys_1", "ys_2"]
    for x, y in zip(xs, result.values(), strict=True):
        np.testing.assert_array_equal(y, 3 * x)
    result.to_netcdf(tmp_path / "ys.nc")
    assert al.verify(problem, CHIP, inputs=al.example_inputs(problem)).passed
    assert al.verify(problem, CHIP, cores=[1]).passed
    wrong = al.verify(problem, CHIP, inputs={"xs": xs}, outputs={"ys": [3 * xs[0], xs[1], 3 * xs[2]]})
    assert [(name, each.core) for name, each in wrong.errors.items() if each.failed] == [("ys_1", 1)]


def test_the_work_map_has_every_member():
    result = al.analyze(triple.problem(xs=SPECS), CHIP).isel(core=[0, 1])
    assert result.element_start.values.tolist() == [[0, 320], [256, 0]]
    assert result.element_stop.values.tolist() == [[256, 328], [320, 0]]


def test_members_may_be_labelled_tensors_of_different_sizes():
    xs = [xr.DataArray(np.ones(shape, np.float32), dims=("row", "column")) for shape in ((2, 8), (4, 16))]
    result = al.run(triple.problem(xs=xs), CHIP, inputs={"xs": [x.T for x in xs]})
    assert result.ys_1.shape == (4, 16)


def test_a_workspace_and_an_output_in_place_may_be_lists():
    @al.kernel(
        outputs=lambda xs: {"xs": xs}, workspace=lambda xs: {"kept": xs}, reference=lambda xs: {"xs": [-x for x in xs]}
    )
    def negate(core, xs, kept):
        pairs = [*zip(xs, kept, strict=True), *zip(xs, xs, strict=True)]
        _copy(core, pairs, lambda tile, count: rt.muls(tile, tile, -1, count))

    assert al.verify(negate.problem(xs=SPECS), CHIP).passed


def test_a_list_survives_a_study_a_report_and_its_python_source(tmp_path):
    problem = triple.problem(xs=[*SPECS, np.arange(8, dtype=np.float32)])
    assert "[4×64 float32, 2×32 float32, 8 float32, and 1 more]" in problem.describe()
    assert problem.replace() == problem != problem.replace(xs=SPECS)
    al.report(problem, CHIP).save(tmp_path / "report.html")
    assert "The computed outputs agree" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert al.Study.load(tmp_path / "report.html", kernels=[triple]).problems[0] == problem
    exec(python_source(problem, al.Chip.load(CHIP), al.vendor_tiling(problem, CHIP)), names := {"triple": triple})
    assert names["problem"] == problem


def test_a_description_gives_what_the_manuals_example_does():
    """The page ListTensorDesc."""
    seen = []

    @al.kernel(outputs=lambda xs: {"xs": xs})
    def look(core, xs):
        desc = rt.TensorDesc()
        desc.set_shape_addr([0] * 100)
        xs.get_desc(desc, 0)
        seen.extend([xs.get_size(), desc.get_dim(), desc.get_index(), [desc.get_shape(at) for at in range(3)]])
        assert desc.get_data_ptr() is xs[0]
        assert xs.get_desc(1).get_data_obj() is xs[-1]

    assert al.check(look.problem(xs=[al.TensorSpec((1, 2, 3), "int32_t")] * 2), CHIP) == []
    assert seen == [2, 3, 0, [1, 2, 3]]


@pytest.mark.parametrize(
    ("use", "rule", "words"),
    [
        (lambda xs: xs.get_data_ptr(3), "out_of_bounds_read", "no index 3"),
        (lambda xs: xs[-4], "out_of_bounds_read", "no index -4"),
        (lambda xs: xs.get_desc(2).get_shape(1), "misuse", "has 1 dimension"),
        (lambda xs: xs.get_desc(rt.TensorDesc(), 0), "misuse", "set_shape_addr"),
        (lambda xs: rt.ListTensorDesc(xs[0]), "misuse", "takes a tensor list"),
    ],
)
def test_a_misuse_of_a_list_is_found(use, rule, words):
    look = al.kernel(outputs=lambda xs: {"xs": xs})(lambda core, xs: use(xs))
    (finding,) = al.check(look.problem(xs=SPECS), CHIP)
    assert (finding.severity, finding.rule) == ("error", rule)
    assert words in finding.message


def test_a_wrong_list_is_refused():
    with pytest.raises(al.ProblemError, match="at least one"):
        triple.problem(xs=[])
    with pytest.raises(al.ArgumentError, match="xs must be a list of 3 tensors, not a list of 1"):
        al.run(triple.problem(xs=SPECS), CHIP, inputs={"xs": [np.zeros((4, 64))]})
    with pytest.raises(al.ProblemError, match="Rename"):
        al.kernel(outputs=lambda xs: {"xs_0": xs[0]})(lambda core, xs, xs_0: None).problem(xs=SPECS)


def test_a_list_of_numbers_is_one_tensor():
    assert copy_half.problem(mask=[[True, False]] * 32).inputs["mask"].shape == (32, 2)


def test_bools_go_through_the_verbs(tmp_path):
    problem = copy_half.problem(mask=al.TensorSpec((64,), bool))
    mask = al.example_inputs(problem).mask
    assert mask.dtype == bool
    assert 16 < mask.sum() < 48
    al.run(problem, CHIP).to_netcdf(tmp_path / "same.nc")
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "same.nc").same, mask, strict=True)
    assert al.verify(problem, CHIP).passed
    assert al.verify(problem, CHIP, outputs={"same": ~mask}).errors["same"].failed == 64
    with pytest.raises(al.ArgumentError, match="would change"):
        al.run(problem, CHIP, inputs={"mask": np.full(64, 2)})


def test_an_unwritten_bool_is_false_and_a_study_keeps_bools(tmp_path):
    problem = copy_half.problem(mask=np.ones(128, bool))
    assert al.run(problem, CHIP).same.values.tolist() == [True] * 64 + [False] * 64
    al.report(problem, CHIP).save(tmp_path / "report.html")
    assert "WRONG" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert al.Study.load(tmp_path / "report.html", kernels=[copy_half]).problems[0] == problem


def test_elementwise_refuses_bools():
    with pytest.raises(al.ProblemError, match="does not take bool"):
        al.Elementwise("cast", 64, out_dtype="bool")


def test_a_reference_gets_integers_that_do_not_wrap():
    seen = []

    @al.kernel(outputs=lambda x: {"x": x}, reference=lambda x: seen.append(x.dtype) or {"x": x})
    def idle(core, x):
        pass

    al.verify(idle.problem(x=al.TensorSpec(32, "int8")), "910B2")
    assert seen == [np.int64]
