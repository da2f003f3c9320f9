"""From a profiler's folder, through `calibrate`, to a report that opens again. The profile is made up."""

import pytest

import ascend_lab as al

HEADER = (
    "Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types"
)
SLOWER_CLOCK = al.Chip.load("910B2").replace(clock_mhz=1400)
SUBJECT = al.Elementwise("gelu", 2**22)


def launch(elements, blocks, time_us):
    return (
        f"aclnnGelu_GeluAiCore_Gelu,Gelu,AI_VECTOR_CORE,{time_us:.3f},{blocks},"
        f'"""{elements}""",FLOAT16,ND,"""{elements}""",FLOAT16'
    )


def device_us(elements, blocks):
    """The made-up device differs from the catalogue's only in its clock."""
    problem = al.Elementwise("gelu", elements)
    return al.analyze(problem, SLOWER_CLOCK, al.plan(problem, SLOWER_CLOCK, block_dim=blocks)).time_us.item()


@pytest.fixture
def folder(tmp_path):
    times = {(2**power, 48): device_us(2**power, 48) for power in (20, 21, 22, 23, 24)}
    times |= {(2**22, 24): device_us(2**22, 24), (3 * 2**20, 48): 3 * device_us(3 * 2**20, 48)}  # the last is disturbed
    rows = [launch(*key, time_us * noise) for key, time_us in times.items() for noise in (1.01, 1, 0.99)]
    rows.append("hcom_allReduce__1,hcom_allReduce_,HCCL,500.0,0" + ",N/A" * 5)
    (output := tmp_path / "rank0" / "ASCEND_PROFILER_OUTPUT").mkdir(parents=True)
    (output / "kernel_details.csv").write_text("\n".join([HEADER, *rows, ""]))
    return tmp_path / "rank0"


def test_a_profile_calibrates_a_chip_whose_report_opens_again(folder, tmp_path):
    timings = al.profile_problems(al.read_profile(folder))
    chip = al.calibrate("910B2", timings)
    assert chip.clock_mhz == pytest.approx(1400, rel=0.03)

    half = al.plan(SUBJECT, chip, block_dim=24)
    review = al.report(SUBJECT, chip, {"half the cores": half}, measurements=timings)
    before_us, after_us = device_us(2**22, 48), device_us(2**22, 24)
    assert review.verdict[0].startswith(
        f"Result: Measured time of “half the cores”: {after_us:.1f} µs, against {before_us:.1f} µs"
    )
    assert "The measured time rises" in review.verdict[1]
    measured = list(review.tables.values())[-1]
    outliers = measured[measured["outlier"] != ""]
    assert len(measured) == 7
    assert outliers["outlier"].tolist() == ["set aside by the calibration"]
    assert outliers["µs (measured)"].item() == pytest.approx(3 * device_us(3 * 2**20, 48), abs=1e-3)

    study = al.Study.load(review.save(tmp_path / "review.html"))
    assert study == review.study
    assert study.chip.calibration == chip.calibration
    assert al.report(study).to_html() == review.to_html()
    assert al.explore(tmp_path / "review.html").tiling == half
