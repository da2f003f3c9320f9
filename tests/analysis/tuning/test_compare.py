import math
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import ascend_lab as al

CHIP = al.Chip.load("910B2")
WIDE, NARROW = al.CausalConv1d([4096], 6144), al.CausalConv1d([4096], 2048)


def fixed_width(problem, chip):
    return al.plan(problem, chip, base_dim=min(3072, problem.dim // 2))


def test_regressions_come_first_and_calls_weigh():
    table = al.compare({"wide": (WIDE, 3), "narrow": NARROW}, CHIP, fixed_width)
    assert table["name"].to_dict() == {1: "narrow", 0: "wide"}
    assert table.index.tolist() == [1, 0]
    old, new = (
        [al.analyze(problem, CHIP, rule(problem, CHIP)).time_us.item() for problem in (NARROW, WIDE)]
        for rule in (al.vendor_tiling, fixed_width)
    )
    assert (table["baseline_time_us"].tolist(), table["candidate_time_us"].tolist()) == (old, new)
    assert table["saved_us"][0] == pytest.approx(3 * (old[1] - new[1]))
    assert table.attrs["speedup"] == pytest.approx((old[0] + 3 * old[1]) / (new[0] + 3 * new[1]))
    assert table.attrs["regressions"] == 1
    ax = al.plots.speedups(table)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["slower: 1 of 2", "faster: 1 of 2"]
    assert [1 + bar.get_width() for bar in ax.patches] == pytest.approx(table["speedup"].tolist())


def test_a_failure_is_a_row_with_its_reason():
    def rule(problem, chip):
        return {16: None, 32: al.vendor_tiling(problem, chip).replace(base_dim=7), 64: fixed_width(problem, chip)}[
            problem.dim
        ]

    too_wide = al.Conv3d((1, 16, 3, 8, 9000), 16, 3)
    table = al.compare([*(al.CausalConv1d([8], dim) for dim in (64, 16, 32, 48)), too_wide], CHIP, rule)
    assert table["reason"].to_dict() == {1: "rule_failed", 2: "base_dim_align", 3: "rule_failed", 4: "hw_mode", 0: ""}
    assert table.index[-1] == 0
    assert "KeyError: 48" in table["message"][3]
    assert table["speedup"].isna().sum() == table.attrs["failures"] == 4
    assert table.attrs["speedup"] == table["speedup"][0]
    assert "4 more without a time" in al.plots.speedups(table).get_title("left")


@pytest.mark.parametrize("threads", [0, 1])
@pytest.mark.parametrize("finished", [0, 2])
def test_an_interrupt_keeps_the_finished_rows(threads, finished):
    def impatient(problem, chip):
        if problem.dim > 16 * finished:
            raise KeyboardInterrupt
        return al.vendor_tiling(problem, chip)

    problems = [al.CausalConv1d([8], 16 * count) for count in range(1, 6)]
    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match=f"{finished} of 5"):
        table = al.compare(problems, CHIP, impatient, executor=pool if threads else None)
    assert table["problem"].tolist() == problems[:finished]
    assert table.attrs["unfinished"] == 5 - finished
    assert math.isnan(table.attrs["speedup"]) == (not finished)


def test_a_dask_cluster_gives_the_serial_result():
    problems = al.workloads.traffic(steps=6) + al.workloads.network("wan21_vae_decoder")[:3]
    serial = al.compare(problems, CHIP), al.sweep(WIDE, CHIP, others="tune", base_dim=[1024, 2048])
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        table = al.compare(problems, CHIP, executor=client.get_executor())
        grid = al.sweep(WIDE, CHIP, others="tune", base_dim=[1024, 2048], executor=client.get_executor())
        by_lambda = al.compare([WIDE], CHIP, lambda *given: al.even_tiling(*given), executor=client.get_executor())
    pd.testing.assert_frame_equal(table, serial[0])
    assert table.attrs == serial[0].attrs
    assert grid.identical(serial[1])
    assert by_lambda["candidate_tiling"][0].base_dim == 3072


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"problems": []}, "at least one"),
        ({"problems": "wan21_vae"}, "list of problems"),
        ({"problems": [(WIDE, 0)]}, "calls must be"),
        ({"problems": [WIDE], "candidate": al.vendor_tiling(WIDE, CHIP)}, "must be a function"),
        ({"problems": [WIDE], "executor": 4}, "get_executor"),
    ],
)
def test_bad_arguments_are_refused(given, message):
    with pytest.raises(al.ArgumentError, match=message):
        al.compare(chip=CHIP, **given)


@pytest.mark.parametrize(("model", "tp"), [("qwen3.5-27b", 1), ("qwen3.5-27b", 2), ("qwen3.5-122b", 2)])
def test_the_even_planner_gets_most_of_the_tuners_gain(model, tp):
    for mode in ("prefill", "decode"):
        steps = al.workloads.traffic(model, tp, steps=25, mode=mode, seed=7)
        rule, tuner = (al.compare(steps, CHIP, candidate) for candidate in (al.even_tiling, None))
        assert rule["saved_us"].sum() > 0.9 * tuner["saved_us"].sum()


@pytest.mark.parametrize("dim", [1280, 4096, 5120, 8192])
def test_the_even_planner_is_safe_and_sees_no_lengths(dim):
    options = [{"mode": "mixed"}, {"budget": 200}, {"prompts": range(5, 90)}, {"mode": "decode", "speculative": 3}]
    for option in options:
        steps = al.workloads.traffic(dim=dim, steps=120, **option)[::6]
        assert al.compare(steps, CHIP, al.even_tiling)["speedup"].min(skipna=False) > 0.98
    assert len({al.even_tiling(al.CausalConv1d(lengths, dim), CHIP) for lengths in ([1, 1, 298], [100] * 3)}) == 1


def test_the_even_planner_holds_up_under_padded_slots():
    steps = [
        al.CausalConv1d([tokens] * batch, dim, mode="decode", cache_indices=[*range(batch - pads), *[-1] * pads])
        for tokens in (1, 4)
        for batch in (8, 21, 40)
        for pads in (0, 3, 7)
        for dim in (2560, 4096, 12288)
    ]
    assert al.compare(steps, "910B2", candidate=al.even_tiling)["speedup"].min() > 0.98
