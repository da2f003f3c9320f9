import pickle
import subprocess
import sys

import pytest

import ascend_lab as al

CONV, LAYER = al.CausalConv1d([8], 32), al.Conv3d((1, 16, 2, 8, 8), 16, 1)


@pytest.mark.parametrize("name", ["910B2", "910b2", "Ascend910B2", "ASCEND910B2", " ascend 910b2 "])
def test_names_are_forgiving(name):
    assert al.Chip.load(name).name == "910B2"


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("910B1", (2201, 24, 48, 1850, 196352, 524032, 131072, 192 << 20)),
        ("910B4", (2201, 20, 40, 1500, 196352, 524032, 131072, 96 << 20)),
        ("910_9362", (2201, 20, 40, 1500, 196352, 524032, 131072, 168 << 20)),
        ("950pr_957B", (3510, 28, 56, 1650, 253952, 524288, 262144, 112 << 20)),
        ("310P3", (2002, 8, 8, 1060, 262144, 1048576, 262144, 16 << 20)),
    ],
)
def test_figures_are_what_a_tiler_is_told(name, figures):
    chip = al.Chip.load(name)
    names = ("arch", "cube_cores", "vector_cores", "clock_mhz", "ub_bytes", "l1_bytes", "l0c_bytes", "l2_bytes")
    assert tuple(getattr(chip, name) for name in names) == figures


def test_pydantic_is_not_imported_until_a_file_is_read():
    script = "import sys, ascend_lab as al; fill = al.Fill(8); al.analyze(fill, '910B2'); al.Study(fill, '910B2'); "
    script += "print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False"]


def test_every_figure_has_a_source():
    catalogue = al.Chip.catalogue()
    assert len(catalogue) == 22
    for name in catalogue.index:
        chip = al.Chip.load(name)
        assert set(chip.sources) == {*catalogue.columns, *(chip.costs._fields if chip.costs else ())}
        assert {source.split(":")[0] for source in chip.sources.values()} <= {
            "stated",
            "derived",
            "inferred",
            "assumed",
            "fitted",
        }


def test_a_changed_figure_no_longer_cites_the_vendor():
    chip = al.Chip.load("910B2").replace(vector_cores=8, l2="cold")
    assert [name for name, source in chip.sources.items() if source == "set by you"] == ["vector_cores"]
    assert len({chip, al.Chip.load("910B2"), pickle.loads(pickle.dumps(chip))}) == 2


@pytest.mark.parametrize(
    ("name", "hint"), [("910B", "910B1 or 910B2"), ("910B5", "Did you mean"), (None, "Choose from")]
)
def test_an_unknown_name_gets_help(name, hint):
    with pytest.raises(al.ArgumentError, match=hint):
        al.Chip.load(name)


@pytest.mark.parametrize(
    "change", [{"vector_cores": -1}, {"ub_bytes": 1.5}, {"clock_mhz": 0}, {"l2": "hot"}, {"cores": 2}]
)
def test_a_bad_figure_is_refused(change):
    with pytest.raises(al.ArgumentError, match=next(iter(change))):
        al.Chip.load("910B2").replace(**change)


@pytest.mark.parametrize(
    ("problem", "chip"), [(CONV, "310P3"), (CONV, "910A"), (LAYER, "950PR_9589"), (LAYER, "310B1")]
)
def test_a_kernel_refuses_a_chip_that_it_does_not_run_on(problem, chip):
    with pytest.raises(al.ProblemError, match=chip) as refusal:
        al.analyze(problem, chip)
    assert refusal.value.code == "unsupported_chip"
