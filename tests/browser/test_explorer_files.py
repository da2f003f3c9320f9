"""Opening, saving and exporting from the explorer in a real JupyterLab."""

import json

import pytest

import ascend_lab as al

get = al.workloads.get
CONFIG = {"model_type": "lfm2", "hidden_size": 6144, "conv_L_cache": 3, "conv_bias": False}
LAYERS = """name,calls,cin,d,h,w,cout,kernel,owner
too <b>wide</b>,1,16,3,8,9000,16,3,Li
small,3,32,4,20,20,64,3,Li
deep,2,128,4,12,12,32,3,Li
"""


def test_a_study_opens_where_it_was_left(explorer):
    (explorer.folder / "config.json").write_text(json.dumps(CONFIG))
    explorer.start("'wan21_dec_mid'")
    explorer.press("Tune")
    explorer.select("chip", "910B3")
    explorer.open("config.json", tp=2)
    explorer.edit(seq_lens="700, 300")
    explorer.press("Tune", "Pin")
    explorer.type("base_dim", 512)
    explorer.switch_following()
    left = explorer.chosen("problem"), explorer.text(".al-heading"), explorer.fields, explorer.figures
    assert "2 sequences, 1000 tokens × 3072 channels, width 3" in left[1]
    explorer.save("Save study", "work")

    explorer.start()
    explorer.open("work.toml")
    assert (explorer.chosen("problem"), explorer.text(".al-heading"), explorer.fields, explorer.figures) == left
    assert (explorer.chosen("chip"), explorer.tab, explorer.pins) == ("910B3", "Pinned", ["tuned"])
    assert not explorer.labelled("dependent fields follow").is_checked()
    explorer.choose("wan21_dec_mid")
    assert explorer.figures["against the vendor"] == "same tiling"
    explorer.select("chip", "910B2")
    assert explorer.shows(al.tune(get("wan21_dec_mid"), "910B2").tiling)
    assert explorer.show_panel("Save study", "[name=path]").input_value() == "work.toml"

    explorer.start("'work.toml', '910B4'")
    assert (explorer.pins, explorer.figures["against the vendor"]) == ([], "same tiling")


def test_a_report_is_of_the_problem_on_the_page_and_opens_at_its_tiling(explorer):
    explorer.start("'fill_1m'")
    explorer.press("Pin")
    explorer.choose("r3d18_last")
    explorer.type("m_l0", 32)
    fields, time = explorer.fields, explorer.figures["predicted time"]
    explorer.save("Export report")
    text = (explorer.folder / "r3d18_last.html").read_text("utf-8")
    assert ("Tiling review: r3d18_last" in text, "fill_1m" in text) == (True, False)
    assert f">{time}<" in text.partition("Outcomes")[2]
    explorer.start("'hunyuan_dec_mid'")
    explorer.open("r3d18_last.html")
    assert (explorer.chosen("problem"), explorer.fields) == ("r3d18_last", fields)


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_double_click_on_save_replaces_nothing(explorer, is_slow):
    (mine := explorer.folder / "chat_4k_a.h").write_text("mine")
    explorer.start()
    explorer.show_panel("Export tiling", "[name=path]")
    explorer.kernel.run(f"lag = {0.2 * is_slow}")
    explorer.button("Save").dblclick(delay=80)
    explorer.labelled("to").press("Enter")
    explorer.rest()
    assert (explorer.messages, mine.read_text()) == ("chat_4k_a.h exists. Replace it, or type another name.", "mine")
    (other := explorer.folder / "other.h").write_text("mine too")
    explorer.labelled("to").fill(other.name)
    explorer.press("Replace")  # that question was about another file
    assert (explorer.messages.split()[0], other.read_text()) == ("other.h", "mine too")
    explorer.press("Replace")
    assert ("baseDim = 4096" in other.read_text(), mine.read_text()) == (True, "mine")


def test_the_name_and_the_format_agree(explorer):
    explorer.start()
    explorer.save("Export tiling", "x.json")
    assert json.loads((explorer.folder / "x.json").read_text())["tilings"][0]["tiling"]["base_dim"] == 4096
    explorer.show_panel("Export tiling", "[name=path]").fill("out/qwen3.5.h")
    with explorer.frozen():
        explorer.select("as", "tiling.bin")
        assert explorer.chosen("to") == "out/qwen3.5.bin"
        explorer.press("Save")
    assert al.from_bytes(get("chat_4k_a"), explorer.folder / "out/qwen3.5.bin").base_dim == 4096


def test_a_name_that_is_no_files_is_refused(explorer):
    (explorer.folder / "config.json").write_text(json.dumps(CONFIG))
    explorer.start()
    explorer.open(" ")
    assert (explorer.messages, explorer.chosen("problem")) == ("The file's name is empty.", "chat_4k_a")
    for button, name, cause in (
        ("Save study", "", "name is empty"),
        ("Export tiling", ".", "is a folder"),
        ("Export report", "review.pdf", "cannot be saved as a .pdf"),
        ("Save study", r"C:\Users\me\work.toml", "is a path on Windows"),
        ("Save study", "absent/work.toml", "Cannot write"),
    ):
        explorer.save(button, name)
        assert (cause in explorer.messages, explorer.chosen("to")) == (True, name)
    assert [path.name for path in explorer.folder.iterdir()] == ["config.json"]


def test_warnings_of_an_export_show_each_time(explorer):
    explorer.start("'fill_1m'")
    explorer.type("buffers", 1)
    for name in ("one.bin", "two.bin"):
        explorer.save("Export tiling", name)
        assert explorer.messages.count("The struct cannot change buffers=2") == 1
    explorer.start("al.Conv3d((1, 32, 4, 20, 20), 64, 3, dtype='float32')")
    explorer.select("delivery route", "for a knowledge base")
    explorer.press("Tune")
    explorer.save("Export tiling")
    assert ("tick “write float32 records”" in explorer.messages, (explorer.folder / "bank").exists()) == (True, False)
    explorer.root.get_by_label("write float32 records").check()
    explorer.press("Save")
    assert ("turns HF32 off" in explorer.messages, (explorer.folder / "bank").exists()) == (True, True)


def test_an_uploaded_table_of_layers_names_the_one_that_is_not_modelled(explorer, tmp_path_factory):
    (upload := tmp_path_factory.mktemp("laptop") / "layers.csv").write_text(LAYERS)
    small, deep = al.Conv3d((1, 32, 4, 20, 20), 64, 3), al.Conv3d((1, 128, 4, 12, 12), 32, 3)
    explorer.start()
    explorer.upload(upload)
    assert explorer.messages == "layers.csv: these columns were not used: owner."
    assert [row["state"] for row in explorer.layers.values()] == [
        "needs HW-mode",
        "vendor's",
        "vendor's",
        "2 of 3 layers",
    ]
    assert next(iter(explorer.layers)) == "too <b>wide</b>"
    explorer.type("m_l0", 32)
    explorer.press("Tune all")
    expected = al.compare({"small": (small, 3), "deep": (deep, 2)}, "910B2")
    for row in expected.itertuples():
        best = f"{row.candidate_time_us:.1f} µs"
        shown = [str(row.calls), f"{row.baseline_time_us:.1f} µs", best, best, f"{row.speedup:.2f}×", "tuned"]
        assert list(explorer.layers[row.name].values()) == shown
    assert explorer.layers["total of all calls"]["gain"] == (gain := f"{expected.attrs['speedup']:.2f}×")
    explorer.save("Export all", format="a .bin for each layer")
    assert "Exported 2 of 3 layers" in explorer.messages
    assert "Left out too <b>wide</b>: The operator runs this problem in HW-mode" in explorer.messages
    assert al.from_bytes(deep, explorer.folder / "layers_csv_tilings/2_deep.bin") == al.tune(deep, "910B2").tiling
    explorer.save("Report all")
    text = (explorer.folder / "layers_csv.html").read_text("utf-8")
    assert (f"That is a predicted {gain} as fast" in text, "Left out too &lt;b&gt;wide" in text) == (True, True)
    explorer.open("layers_csv.html")
    assert (len(explorer.layers), explorer.pins) == (4, ["before tuning", "tuned"])


def test_a_large_upload_arrives_whole(explorer):
    al.Study(get("fill_1m"), "910B3", notes="n" * 12_000_000).save(explorer.folder / "large.toml")
    explorer.start()
    explorer.upload(explorer.folder / "large.toml")
    assert (explorer.chosen("kind"), explorer.chosen("chip")) == ("fill", "910B3")
    assert explorer.kernel.value("len(explorer.study.notes)") == 12_000_000


def test_a_network_tuned_for_the_knowledge_base_goes_into_it_whole(explorer):
    layers = al.workloads.network("hunyuan_vae_decoder")
    (file,) = al.export(
        [layers[5], get("r3d18_last")], "910B2", to=explorer.folder / "bank", format="knowledge_base", small_gains=True
    ).paths
    explorer.start("'hunyuan_vae_decoder'")
    explorer.press("Tune all")
    explorer.select("delivery route", "for a knowledge base")
    bypassing = [best for layer in layers if (best := al.tune(layer, "910B2")).tiling.bl1_bypass]
    unfit = sum(best.tiling != best.baseline for best in bypassing)
    assert [row["state"] for row in explorer.layers.values()].count("not for this route") == unfit > 0
    explorer.press("Tune all")
    explorer.save("Export all")
    assert (
        "has 2 records. Merge adds yours. It replaces the 1 for the same layers, and keeps the other 1."
        in explorer.messages
    )
    explorer.press("Merge")
    tunings = {layer: al.tune(layer, "910B2", "knowledge_base") for layer in (*layers, get("r3d18_last"))}
    gaining = {layer: best.tiling for layer, best in tunings.items() if best.speedup > 1 and not best.within_error}
    gaining[get("r3d18_last")] = tunings[get("r3d18_last")].tiling  # it was there before
    assert {call.problem: call.tiling for call in al.read_knowledge_base(file)} == gaining
    assert f"Exported {len(gaining) - 1} of 26 layers" in explorer.messages


def test_an_export_leaves_nothing_outdated_unnamed(explorer):
    (explorer.folder / "layers.csv").write_text(LAYERS + "twin,1,128,4,12,12,32,3,Li\n")
    explorer.start("'layers.csv'")
    explorer.select("delivery route", "for a knowledge base")
    explorer.press("Tune all")
    explorer.save("Export all")
    explorer.press("Reset", "twin")
    explorer.type("m_l0", 16)
    explorer.save("Export all")
    assert "These layers have a record there, and get none now: small." in explorer.messages
    explorer.press("Merge")
    assert "The operator will still use the older records of small." in explorer.messages
    assert "Left out twin: it has the same shape as deep" in explorer.messages
    explorer.save("Export all")
    explorer.press("Merge and remove")
    (record,) = al.read_knowledge_base(next(explorer.folder.glob("bank/*.json")))
    assert record.tiling == al.tune(al.Conv3d((1, 128, 4, 12, 12), 32, 3), "910B2", "knowledge_base").tiling
    explorer.open(next(explorer.folder.glob("bank/*.json")))
    assert explorer.shows(record.tiling)
    explorer.choose("layers.csv")
    for _ in range(2):
        explorer.save("Export all", format="a .bin for each layer")
    assert "has files already" in explorer.messages


def test_a_second_save_to_a_file_that_is_being_written_asks_and_is_not_dropped(explorer):
    explorer.start("'fill_1m'")
    with explorer.holding("reporting"):
        explorer.save("Export report")
        explorer.press("Save")  # nothing has changed: a double click
        explorer.answered()
        assert not explorer.messages
        explorer.type("buffers", 3)
        explorer.press("Save", "Replace")
        explorer.answered()
    assert al.Study.load(explorer.folder / "fill_1m.html").candidate("fill_1m").buffers == 3
    explorer.start("'fill_1m.html'")
    with explorer.holding("reporting"):
        explorer.save("Export report", "cancelled.html")
        explorer.press("Cancel")
        explorer.answered()
    explorer.kernel.run("explorer.wait()")
    assert (explorer.messages, (explorer.folder / "cancelled.html").exists()) == ("Cancelled.", False)
