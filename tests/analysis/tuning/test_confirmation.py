"""The gains that `tune` states are those of a full simulation, and every other verb states the same."""

import random

import draws
import pytest

import ascend_lab as al
from ascend_lab.kernels.conv3d.tuning.tuner import Conv3dTuner

CHIP = al.Chip.load("910B2")
FEW_CORES = CHIP.replace(cube_cores=4)
THIN = al.Conv3d((2, 48, 4, 56, 112), 32, (5, 1, 1), padding=(2, 0, 0), bias=False)
STEM = al.workloads.get("x3dm_stem_temporal")


def simulated_speedup(problem, chip, tiling):
    before, after = (al.simulate(problem, chip, each).summary.time_us.item() for each in (None, tiling))
    return before / after


def assert_holds(best):
    speedup = simulated_speedup(best.problem, best.chip, best.tiling)
    assert speedup >= 1
    assert best.speedup == pytest.approx(speedup, rel=0.01)


@pytest.mark.parametrize("seed", range(2, 8))
def test_a_stated_gain_holds(seed):
    rng = random.Random(seed)
    while (problem := draws.real_layer(rng)).macs > 1.5e9:
        pass
    assert_holds(al.tune(problem, FEW_CORES))


@pytest.mark.parametrize("problem", [THIN, STEM])
def test_thin_layers_that_the_counts_misjudge(problem, tmp_path):
    assert_holds(al.tune(problem, CHIP))
    done = al.export(problem, CHIP, to=tmp_path, format="knowledge_base", small_gains=True)
    for call in (call for path in done.paths for call in al.read_knowledge_base(path)):
        assert simulated_speedup(problem, CHIP, call.tiling) >= 1


def overrate(monkeypatch, tiling):
    """The first search returns this tiling, with a time that is far too short."""
    search, lies = Conv3dTuner.search, [tiling]

    def misled(self, limits):
        found = search(self, limits)
        return found._replace(tiling=lies.pop(), time_us=found.time_us / 2) if lies else found

    monkeypatch.setattr(Conv3dTuner, "search", misled)


def test_a_runner_up_replaces_a_winner_that_does_not_hold(monkeypatch):
    problem = al.Conv3d((1, 64, 9, 18, 18), 64, 3)
    honest, slow = al.tune(problem, CHIP), al.plan(problem, CHIP, n_dim=1, batch_dim=1, do_dim=1, m_dim=1)
    assert honest.speedup > 1.1
    overrate(monkeypatch, slow)
    best = al.tune(problem, CHIP)
    assert best.speedup > 1.1
    assert "simulation does not confirm that" in best.explanation


def test_the_vendors_tiling_stays_where_nothing_beats_it(monkeypatch):
    vendor = al.vendor_tiling(THIN, CHIP)
    overrate(monkeypatch, al.plan(THIN, CHIP, batch_dim=1, do_dim=1, m_dim=1))
    best = al.tune(THIN, CHIP, **vendor.as_dict())
    assert (best.tiling, best.speedup) == (vendor, 1)
    assert best.explanation.startswith("Nothing that was tried")


def test_every_verb_states_the_same_gain():
    problem = al.workloads.get("wan21_dec_in")
    best = al.tune(problem, CHIP)
    assert best.is_simulated
    assert best.time_us != best.analyzed_time_us == al.analyze(problem, CHIP, best.tiling).time_us
    assert al.compare([problem], CHIP).attrs["speedup"] == best.speedup == best.shortlist["speedup"][0]
    assert al.sweep(problem, CHIP, others="tune", cube_cores=[24]).time_us.item() == best.time_us
    assert f"a predicted {best.speedup:.2f}× as fast" in al.report(problem, CHIP, {"tuned": best}).verdict[0]


def test_a_knowledge_base_leaves_out_a_gain_inside_the_error_unless_asked(tmp_path):
    names = ("hunyuan_enc_down", "wan21_dec_mid", "cogvideox_dec_mid", "wan21_dec_in", "unet3d_first")
    found = {name: al.tune(al.workloads.get(name), CHIP, "knowledge_base") for name in names}
    sure = {name for name, best in found.items() if not best.within_error and best.speedup > 1}
    small = {name for name, best in found.items() if best.within_error and best.speedup > 1}
    assert sure
    assert small
    layers = {name: found[name].problem for name in sure | small}

    def written(folder, tilings=None, **options):
        done = al.export(layers, CHIP, tilings, to=tmp_path / folder, format="knowledge_base", **options)
        assert all("small_gains=True" in reason for reason in done.skipped.values())
        problems = [call.problem for call in al.read_knowledge_base(done.paths[0])]
        return {name for name, problem in layers.items() if problem in problems}

    assert written("usual") == written("tunings", found) == sure
    assert written("asked", small_gains=True) == sure | small
    assert written("given", {name: best.tiling for name, best in found.items()}) == sure | small
