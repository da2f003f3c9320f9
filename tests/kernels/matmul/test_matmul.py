"""The matmul's problem, its order of tiles, its rules, and the agreement of its three views."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pytest

import ascend_lab as al

CHIPS = ("910B2", "950PR_9589")
TIMES = Path(__file__).parents[3] / "data" / "measurements"


def draw(rng, most):
    """A legal launch with ragged edges."""
    while True:
        sizes = [rng.choice([rng.randint(1, most), 16 * rng.randint(1, most // 16)]) for _ in "mnk"]
        dtypes = rng.choice(["float16", "bfloat16", "float32"]), rng.choice([None, "float32"])
        layouts = rng.choices(["row", "column", "nz"], k=2)
        problem, chip = al.Matmul(*sizes, *dtypes, *layouts, rng.random() < 0.3, rng.random() < 0.3), rng.choice(CHIPS)
        pins = {name: rng.choice([32, 48, 64, 128]) for name in ("base_m", "base_n")}
        pins |= {name: rng.choice([64, 128, 192, 512]) for name in ("l1_k_a", "l1_k_b")}
        pins |= {name: rng.randint(1, 3) for name in ("l1_buffers_a", "l1_buffers_b")}
        pins |= {name: rng.random() < 0.5 for name in ("unit_flag", "prefetch_across_tiles", "k_rotation")}
        pins |= {"base_k": rng.choice([32, 64]), "template": rng.choice(["mdl", "catlass"])}
        pins |= rng.choice(
            [
                {"swizzle": "none"},
                {"swizzle": (rng.randint(1, 3), rng.randint(0, 1))},
                {"split": "rectangles", "rounds": rng.randint(1, 3), "order": rng.choice(["m_outer", "n_outer"])},
                {"single_n": rng.randint(problem.n // 2 + 1, problem.n + 1)},
            ]
        )
        tiling = al.plan(problem, chip, block_dim=rng.randint(2, 7), **pins)
        if not al.check(problem, chip, tiling):
            return problem, chip, tiling


def tiles_of(problem, chip="910B2", **pins):
    """With a block for each tile of 16 × 16: the row and column of each."""
    result = al.analyze(problem, chip, al.plan(problem, chip, base_m=16, base_n=16, **pins)).isel(piece=0)
    cells = zip(result["row_start"].values // 16, result["column_start"].values // 16, strict=True)
    return list(cells)[: result["active_cores"].item()]


def test_the_views_agree_on_values_and_counts():
    rng = random.Random(0)
    for _ in range(16):
        problem, *_ = launch = draw(rng, 160)
        inputs = al.example_inputs(problem)
        trace, counted = al.simulate(*launch, inputs=inputs), al.analyze(*launch)
        assert trace.findings == [], launch
        assert al.verify(*launch, inputs=inputs, outputs=trace.outputs).passed, launch
        assert al.verify(*launch, inputs=inputs).passed, launch
        for name in ("gm_read_bytes", "gm_write_bytes", "mmad_calls", "mmad_fractals", "fixpipe_calls"):
            np.testing.assert_array_equal(counted[name], trace.summary[name], f"{name} of {launch}")
        np.testing.assert_allclose(counted["pipe_time_us"], trace.summary["pipe_time_us"], 0.01, 0.001)


def test_the_counts_time_the_slowest_core_as_a_simulation_does():
    rng, errors = random.Random(1), []
    for _ in range(20):
        problem, chip, tiling = draw(rng, 400)
        problem = problem.replace(k=rng.choice([problem.k, 8 * problem.k]))  # long enough for steps to be skipped
        counted = al.analyze(problem, chip, tiling)["core_time_us"]
        simulated = al.simulate(problem, chip, tiling, cores=[counted.values.argmax()]).summary["core_time_us"]
        errors.append(abs(counted.max().item() / simulated.max().item() - 1))
    assert np.median(errors) < 0.01
    assert max(errors) < 0.1


def test_run_gives_a_worked_example_and_leaves_other_cores_unwritten():
    problem = al.Matmul(2, 17, 3, b_layout="nz", bias=True)
    tiling = al.plan(problem, "910B2", base_n=16, block_dim=2)
    given = {"a": [[1, 2, 3], [4, 5, 6]], "b": np.ones((3, 17)), "bias": np.arange(17)}
    inputs = {name: np.array(values, np.float16) for name, values in given.items()}
    np.testing.assert_array_equal(al.run(problem, "910B2", tiling, inputs)["y"], np.add.outer([6, 15], range(17)))
    assert not al.verify(problem, "910B2", tiling, inputs, outputs={"y": np.zeros((2, 17), np.float16)}).passed
    second = al.run(problem, "910B2", tiling, inputs, cores=[1])["y"]
    assert second.values[np.isfinite(second.values)].tolist() == [22, 31]


def test_each_order_of_tiles():
    problem = al.Matmul(48, 32, 16)
    assert tiles_of(problem, swizzle=[2, 0]) == [(0, 0), (1, 0), (0, 1), (1, 1), (2, 1), (2, 0)]
    assert tiles_of(problem, swizzle=[1, 1]) == [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (0, 1)]
    assert tiles_of(problem, swizzle="none") == [(0, 0), (1, 1), (2, 0), (0, 1), (1, 0), (2, 1)]
    assert tiles_of(problem, single_m=16, single_n=16) == [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)]


def test_regions_that_fit_a_small_l2_cover_y_once():
    problem, chip = al.Matmul(200, 330, 64), al.Chip.load("910B2").replace(l2_bytes=65536)
    tiling = al.plan(problem, chip, base_m=32, base_n=32, block_dim=5)
    trace = al.simulate(problem, chip, tiling, inputs=al.example_inputs(problem))
    assert al.verify(problem, chip, tiling, outputs=trace.outputs).passed
    np.testing.assert_array_equal(al.analyze(problem, chip, tiling)["gm_write_bytes"], trace.summary["gm_write_bytes"])
    assert trace.summary["gm_write_bytes"].sum() == 200 * 330 * 2


@pytest.mark.parametrize(("buffers", "copies_of_a"), [(1, 1), (2, 4)])
def test_an_operand_stays_in_its_only_buffer(buffers, copies_of_a):
    problem = al.Matmul(32, 128, 64)
    pins = {"base_m": 32, "base_n": 32, "single_m": 32, "single_n": 128, "l1_k_a": 64, "l1_buffers_a": buffers}
    tiling = al.plan(problem, "910B2", **pins)
    assert al.analyze(problem, "910B2", tiling)["gm_a_bytes"].sum() == copies_of_a * 32 * 64 * 2
    assert (al.simulate(problem, "910B2", tiling).events["source"] == "a").sum() == copies_of_a


def test_every_published_tiling_is_legal_as_written():
    rows = [row for path in TIMES.glob("*.csv") for row in csv.DictReader(path.read_text("utf-8").splitlines())]
    tiled = [row for row in rows if row["kernel"] == "matmul" and "base_m" in row["tiling"]]
    assert len(tiled) > 80
    for row in tiled:
        sizes, fields = (json.loads(row[column]) for column in ("problem", "tiling"))
        fields.pop("assumed", None)
        layouts = {name: sizes[name] for name in ("a_layout", "b_layout")}
        problem = al.Matmul(sizes["m"], sizes["n"], sizes["k"], row["dtype"], **layouts)
        chip = CHIPS[row["chip_key"].startswith("950")]
        tiling = al.plan(problem, chip, **fields)
        assert [finding for finding in al.check(problem, chip, tiling) if finding.severity == "error"] == [], row


@pytest.mark.parametrize(
    ("changes", "rule", "words"),
    [
        ({"block_dim": 25}, "block_dim_range", "block_dim=24"),
        ({"base_m": 100}, "base_align", "base_m=100 must be a multiple of 16"),
        ({"l1_k_a": 96}, "l1_k_align", "l1_k_a=64"),
        ({"l1_buffers_b": 0}, "buffers_range", "l1_buffers_b=1"),
        ({"split": "rectangles"}, "part_range", "single_m=0 and single_n=0"),
        ({"split": "rectangles", "single_m": 4096, "single_n": 683}, "nz_align", "single_n=683"),
        ({"split": "rectangles", "single_m": 512, "single_n": 1024}, "too_few_blocks", "8 × 4 parts"),
        ({"base_m": 256, "l1_k_a": 256}, "l0c_overflow", "needs 262144 B but holds 131072 B"),
        ({"base_k": 128}, "l0b_overflow", "2 × 65536 B"),
        ({"l1_buffers_a": 3}, "l1_overflow", "al1 3 × 131072 B"),
    ],
)
def test_each_rule_names_its_cause_and_plan_mends_it(changes, rule, words):
    problem = al.Matmul(4096, 4096, 4096, b_layout="nz")
    tiling = al.vendor_tiling(problem, "910B2").replace(**changes)
    (finding,) = al.check(problem, "910B2", tiling)
    assert finding.rule == al.analyze(problem, "910B2", tiling)["reason"].item() == rule
    assert words in finding.message
    assert al.check(problem, "910B2", al.plan(problem, "910B2", tiling)) == []


def test_each_warning():
    def rules(problem, chip="910B2", **pins):
        return [finding.rule for finding in al.check(problem, chip, al.plan(problem, chip, **pins))]

    square, deep = al.Matmul(512, 512, 512), al.Matmul(16, 16, 65536)
    assert rules(square, template="norm") == []
    assert rules(square, template="norm", base_k=64, l1_k_a=128) == ["norm_copies_one_block"]
    assert rules(square, l1_buffers_a=4, l1_buffers_b=4) == []
    assert rules(square, l1_buffers_a=4, l1_buffers_b=5) == ["flag_set_twice"]
    assert (rules(deep), rules(deep.replace(a_layout="nz")), rules(deep, CHIPS[1])) == (["long_rows"], [], [])


@pytest.mark.parametrize(
    ("changes", "words"), [({"k": 0}, "k=0"), ({"dtype": "int8"}, "dtype"), ({"b_layout": "col"}, "mean 'column'")]
)
def test_a_bad_problem_is_refused(changes, words):
    with pytest.raises(al.ProblemError, match=words):
        al.Matmul(8, 8, 8).replace(**changes)


def test_a_conv3d_that_is_a_matmul_offers_it():
    conv = al.Conv3d((5, 3, 2, 4, 4), 24, (2, 4, 4), dtype="float32")
    matmul, x = conv.as_matmul(), al.example_inputs(conv)
    (finding,) = (each for each in al.check(conv, "910B2") if each.rule == "runs_as_matmul")
    assert "al.Matmul(m=5, n=24, k=96, dtype='float32', b_layout='column', bias=True)" in finding.message
    inputs = {"a": x["x"].values.reshape(5, -1), "b": x["weight"].values.reshape(24, -1).T, "bias": x["bias"].values}
    expected = al.run(conv, "910B2", inputs=x)["y"].values.reshape(5, 24)
    np.testing.assert_allclose(al.run(matmul, "910B2", inputs=inputs)["y"], expected, atol=1e-5)
    with pytest.raises(al.ProblemError, match="is no matmul"):
        conv.replace(kernel_size=1).as_matmul()


def test_a_matmuls_header_has_no_keyword_as_a_name(tmp_path):
    problem = al.Matmul(64, 64, 64)
    al.export(problem, "910B2", al.vendor_tiling(problem, "910B2"), to=tmp_path / "tiling.h")
    assert 'constexpr int64_t template_ = 0;  // "mdl"' in (tmp_path / "tiling.h").read_text("utf-8")
