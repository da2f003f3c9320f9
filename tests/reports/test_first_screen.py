import pickle
import re

import pytest
import text_boxes

import ascend_lab as al

CHIP = al.Chip.load("910B2")


def first_screen(review):
    return re.search("<header>(.*?)</header>", review.to_html(), re.DOTALL)[1]


def test_it_has_the_cause_the_changed_fields_and_both_loads_with_the_verdicts_times():
    layer = al.workloads.get("r3d18_down")
    best = al.tune(layer, CHIP)
    review = al.report(layer, CHIP, best)
    (title, changes), screen = next(iter(review.tables.items())), first_screen(review)
    differing = {name for name, value in best.tiling.as_dict().items() if value != getattr(best.baseline, name)}
    assert (title, set(changes["field"])) == ("1. What changes (exact)", set(map(best.tiling.vendor_name, differing)))
    assert re.search(r"<dt>Why</dt><dd>.* saves a predicted", screen)
    assert "saves a predicted" in review.verdict[0]

    *loads, breakdown = map(text_boxes.boxes_of, re.findall("<svg.*?</svg>", screen, re.DOTALL))
    assert {f"{best.baseline_time_us:.1f} µs", f"{best.time_us:.1f} µs"} <= {box.text for box in breakdown}
    scales = [[(box.text, box.top) for box in load if box.right < 48 and box.text.isdigit()] for load in loads]
    assert scales[0] == scales[1] != []
    for svg in re.findall("<svg.*?</svg>", review.to_html(), re.DOTALL):
        assert text_boxes.faults_of(svg) == []
    assert re.search(r"predicts [\d.]+ µs for this core, and [\d.]+ µs with the launch", review.to_html())


@pytest.fixture
def network(monkeypatch):
    """Its layers keep the vendor's tiling, and none is shown in detail, which is quick."""
    monkeypatch.setattr("ascend_lab.reports.outline._IN_DETAIL", 0)
    name = min(al.workloads.networks().index, key=lambda name: len(al.workloads.network(name)))
    return name, al.compare(al.workloads.network(name), CHIP, candidate=al.vendor_tiling)


def test_a_workloads_report_names_the_network_and_starts_with_its_time(network, tmp_path):
    name, table = network
    review = al.report(table, CHIP)
    assert review.title == al.Study.load(review.save(tmp_path / "a.html")).title == f"Tiling review: {name}"
    longest = table["name"][(table.calls * table.baseline_time_us).idxmax()]
    assert re.search(f"Where the time goes.*>{re.escape(longest)}<", first_screen(review), re.DOTALL)
    assert "What gets worse: Nothing." in review.verdict
    assert al.report(table[:2], CHIP).title == "Tiling review: 2 problems"


def test_a_slower_tiling_is_called_slower_and_its_report_can_leave_a_process():
    problem = al.workloads.get("chat_4k_a")
    report = al.report(problem, "910B2", tilings={"mine": al.plan(problem, "910B2", base_dim=128)})
    assert re.search(r"a predicted [\d.]+ % SLOWER \(0.\d\d× as fast\). Slower arithmetic costs", report.verdict[0])
    assert pickle.loads(pickle.dumps(report)).to_html() == report.to_html()
