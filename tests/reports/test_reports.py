import csv
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import ascend_lab as al

CHIP = al.Chip.load("910B2")
CONV = al.CausalConv1d([200, 312], 6144)
EVEN = al.plan(CONV, CHIP, base_dim=3072)
NAMES = ["</script><b>卷积", "$x$ | `y` *z* [a](b) _c_", "=1+1", "- 1. #\\", "10. x"]


@pytest.fixture(scope="module")
def review():
    times = [al.Measurement(CONV, 41.5, EVEN, name=NAMES[0])]
    tilings = {name: al.plan(CONV, CHIP, base_dim=1024 + 512 * index) for index, name in enumerate(NAMES[::-1])}
    return al.report(CONV, CHIP, tilings | {NAMES[1] + "!": EVEN}, measurements=times, title=NAMES[0], notes=NAMES[3])


def test_the_sections_come_in_order_and_every_table_says_its_basis(review):
    assert re.findall("<h2.*?>(.*)</h2>", review.to_html()) == [
        *("Notes", "Problem and chip", "Tilings", "Memory and cores", "The slowest core"),
        *("Traffic and bottleneck", "Alternatives"),
        *("Verification and findings", "Measured times", "What is not modelled", "Reproducing this report"),
    ]
    for table in list(review.tables.values())[1:]:  # the first is of fields, and says so in its title
        numeric = [name for name in table if table[name].dtype.kind in "if"]
        assert "basis" in table or numeric
        assert all(re.search(r"\((exact|estimated|measured)\)", name) for name in numeric)
    measured = list(review.tables.values())[-1].iloc[0].tolist()
    assert measured[2:4] == [41.5, pytest.approx(al.analyze(CONV, CHIP, EVEN).time_us.item())]


def test_the_page_opens_as_its_study_and_gives_the_same_report(review, tmp_path):
    study = al.Study.load(review.save(tmp_path / "review.html"))
    assert study == review.study
    assert al.report(study).to_html() == review.to_html()
    assert al.explore(tmp_path / "review.html").tiling == EVEN


def test_names_stay_text_in_markdown_svg_and_csv(review, tmp_path):
    text = review.save(tmp_path / "my review.md").read_text("utf-8")
    inlines = [token.children for token in MarkdownIt().enable("table").parse(text) if token.children]
    assert {*NAMES} <= {parts[0].content for parts in inlines if len(parts) == 1 and parts[0].type == "text"}
    assert {part.content for parts in inlines for part in parts if part.type == "html_inline"} <= {"<br>"}
    drawn = ["".join(ElementTree.parse(path).getroot().itertext()) for path in tmp_path.glob("my review_files/*.svg")]
    assert len(drawn) == text.count("![]") == 11
    assert any(NAMES[1] in each for each in drawn)
    assert al.Study.load(*tmp_path.glob("my review_files/*.toml")) == review.study
    with review.save_tables(tmp_path / "tables")[1].open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.reader(file))[4:7] == [f"'{NAMES[3]}", "'=1+1", NAMES[1]]


def test_a_failed_save_leaves_the_old_page_whole(review, tmp_path):
    (tmp_path / "review.md").write_text("old")
    (tmp_path / "review_files").write_text("in the way")
    with pytest.raises(al.ArgumentError, match="review_files"):
        review.save(tmp_path / "review.md", overwrite=True)
    assert (tmp_path / "review.md").read_text() == "old"


def test_the_verdict_owns_up_to_a_worse_or_illegal_candidate():
    slower = al.report(CONV, CHIP, {"baseline": EVEN, "vendor": al.vendor_tiling(CONV, CHIP)})
    assert "The predicted time rises" in slower.verdict[1]
    better, rejected = (table for title, table in slower.tables.items() if "Alternatives" in title)
    assert better.iloc[0, [0, -1]].str.cat(sep=": ").startswith("baseline: predicted")
    assert not rejected["why not"].str.fullmatch("predicted .* faster").any()
    illegal = al.report(CONV, CHIP, EVEN.replace(base_dim=6144)).verdict
    assert "illegal (row_overrun)" in illegal[0]
    assert "not verified" in illegal[2]


def test_a_comparison_keeps_its_total_and_its_failures():
    def rule(problem, chip):
        return al.plan(problem, chip, base_dim={64: 16, 6144: 3072}[problem.dim])

    problems = {"wide": (CONV, 3), "narrow": al.CausalConv1d([900], 64)}
    table = al.compare(problems, CHIP, rule)
    result, worse, _ = al.report(table, CHIP).verdict
    assert f"{table.attrs['speedup']:.2f}×" in result
    assert "Predicted slower: 1 problem (narrow)" in worse
    failed = al.report(al.compare(problems | {"odd": al.CausalConv1d([9], 32)}, CHIP, rule), CHIP)
    assert failed.verdict[0] == result
    assert "A rule failed on: 1 problem (odd)" in failed.verdict[1]
    assert "KeyError" in failed.study.notes


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("data/studies/*.toml")), ids=lambda path: path.stem
)
def test_each_example_study_has_legal_candidates_that_gain(path):
    study = al.Study.load(path)
    assert study.chip == al.Chip.load(study.chip.name)  # a study keeps the costs that it was saved with
    candidates = {study.problems[name]: study.candidate(name) for name in study.problems.names}
    totals = al.compare(study.problems, study.chip, lambda problem, _: candidates[problem]).attrs
    assert totals["speedup"] > 1.02
    assert totals["failures"] == totals["regressions"] == 0


def test_the_verdict_opens_with_an_error_in_the_metadata():
    assert al.report(CONV.replace(cache_indices=[1, 1]), CHIP).verdict[0].startswith("Result: This launch has an ERROR")


def test_a_comparison_is_not_reported_on_another_chip():
    with pytest.raises(al.ArgumentError, match="for the 910B3"):
        al.report(al.compare([CONV], "910B3"), CHIP)


def test_a_layer_that_is_not_modelled_is_named_and_stops_no_other():
    wide = al.Conv3d((1, 16, 3, 8, 9000), 16, 3)
    review = al.report({"wide": wide, "fill": al.Fill(4096)}, "910B2")
    assert "over 1 problem," in review.verdict[0]
    assert "Not modelled, and left out: 1 problem (wide)." in review.verdict[1]
    assert "Left out wide: The operator runs this problem in HW-mode" in review.to_html()
    with pytest.raises(al.ProblemError, match="HW-mode"):
        al.report(wide, "910B2")


def test_the_verdict_says_if_pytorch_runs_a_matmul_instead():
    verdict = str(al.report(al.Conv3d((64, 3, 2, 14, 14), 32, (2, 14, 14), stride=(2, 14, 14)), "910B2"))
    assert "runs as a matmul" in " ".join(verdict.split())
    assert "the whole is" not in verdict
