"""A seeded random walk through the explorer in JupyterLab, beside a plain model of what each action must do.

WALK_SEED and WALK_ACTIONS choose another or a longer walk.
"""

import copy
import dataclasses
import functools
import json
import math
import os
import random
import re
from collections import Counter

import own_kernels

import ascend_lab as al

SEED, ACTIONS = int(os.environ.get("WALK_SEED", 1)), int(os.environ.get("WALK_ACTIONS", 160))
OWN, NETWORK = "your problem", "layers.csv"
PRESETS = {
    "causal conv1d": ("short_chunks", "chat_4k_b", "decode_32", "mtp3_ending"),
    "conv3d": ("hunyuan_dec_mid", "qwen2vl_patch", "r3d18_last", "x3dm_depthwise"),
    "fill": ("fill_1m",),
    "elementwise": ("silu_4096x6144",),
    "custom kernel": (OWN,),
}
LAYERS = {
    "first": al.Conv3d((1, 32, 4, 20, 20), 64, 3),
    "second": al.Conv3d((1, 128, 4, 12, 12), 32, 3),
    "twin": al.Conv3d((1, 32, 4, 20, 20), 64, 3),
}
LAYERS_CSV = "name,cin,d,h,w,cout,kernel\nfirst,32,4,20,20,64,3\nsecond,128,4,12,12,32,3\ntwin,32,4,20,20,64,3\n"
KERNELS = {"default": "vendor's", "blocked": "blocked"}
DEFAULT_MODEL = ("qwen3.5-122b", 2)
tuned = functools.cache(lambda problem, chip, target: al.tune(problem, chip, target).tiling)


@dataclasses.dataclass
class Work:
    """All that Undo takes back. Tilings and pins are by a problem's name, its chip and its kernel."""

    name: str
    problems: dict
    chip: str = "910B2"
    conv_kernel: str = "default"  # for every causal conv
    tilings: dict = dataclasses.field(default_factory=dict)
    pins: dict = dataclasses.field(default_factory=dict)

    @property
    def problem(self):
        return self.problem_of(self.name)

    def problem_of(self, name):
        problem = self.problems[name]
        return problem.using(self.conv_kernel if isinstance(problem, al.CausalConv1d) else "default")

    @property
    def place(self):
        return self.place_of(self.name)

    def place_of(self, name):
        return name, self.chip, self.problem_of(name).kernel_name

    @property
    def pins_in_view(self):
        """By label: the place and the name. Those of another kernel say which."""
        return {
            name if place == self.place else f"{name} ({KERNELS[place[2]]})": (place, name)
            for place, pins in self.pins.items()
            if place[:2] == self.place[:2]
            for name in pins
        }

    def tiling_of(self, name):
        return self.tilings.get(self.place_of(name)) or al.vendor_tiling(self.problem_of(name), self.chip)

    @property
    def tiling(self):
        return self.tiling_of(self.name)

    def copy(self):
        return Work(*(copy.copy(getattr(self, field.name)) for field in dataclasses.fields(self)))


class Walk:
    def __init__(self, page):
        self.page, self.rng, self.files, self.kinds_checked = page, random.Random(SEED), 0, set()
        self.work = Work(OWN, {OWN: own_kernels.clear.problem(x=own_kernels.X)})
        self.has_moved_by_sweep, self.variant_checks = False, 0
        self.done, self.undone, self.follow, self.target, self.model = [], [], True, None, DEFAULT_MODEL
        (page.folder / NETWORK).write_text(LAYERS_CSV)
        page.start("own_kernels.clear.problem(x=own_kernels.X)")

    # What must hold after every action

    def check(self):
        page, work = self.page, self.work
        problem, tiling = work.problem, work.tiling
        assert page.shows(tiling), (page.fields, tiling)
        assert page.chosen("chip") == work.chip
        if isinstance(problem, al.CausalConv1d):
            assert page.chosen("kernel") == KERNELS[work.conv_kernel]
        assert page.labelled("dependent fields follow").is_checked() == self.follow
        in_kernel = page.kernel.value("(repr(explorer.problem), explorer.chip.name, explorer.tiling.as_dict())")
        assert in_kernel == (repr(problem), work.chip, tiling.as_dict())

        result, figures = al.analyze(problem, work.chip, tiling), page.figures
        if result.legal:
            number, unit = figures["predicted time"].replace(",", "").split()[:2]
            scale, rounding = {"µs": (1, 0.051), "ms": (1000, 5.1)}[unit]
            assert math.isclose(float(number) * scale, result.time_us.item(), abs_tol=rounding)
            assert figures["imbalance"] == f"{result.imbalance.item():.2f}"
            assert (figures["against the tuner"] == "at the best") >= (tiling == self.best(work.name))
            assert ("predicted speed-up" in figures) == problem.is_variant
            if problem.is_variant:
                vendor_us = al.analyze(problem.using("default"), work.chip).time_us.item()
                assert (
                    figures["predicted speed-up"]
                    == f"{vendor_us / result.time_us.item():.2f}× from {vendor_us:,.1f} µs"
                )
                self.variant_checks += 1
        else:
            assert figures["predicted time"] == f"illegal ({result.reason.item()})"
        if page.tab == "Footprint, load" and result.legal:
            words, idle = page.picture_words, result.sizes["core"] - result.active_cores.item()
            assert f"Load on each core: imbalance {figures['imbalance']}" in [each.split(", ")[0] for each in words]
            assert [each for each in words if " waits " in f" {each}"][-1].endswith(f", {idle} idle")

        exec(page.python, copied := {"clear": own_kernels.clear})
        assert (copied["problem"], copied["chip"].name, copied["tiling"]) == (problem, work.chip, tiling)
        assert (page.button("Undo").is_enabled(), page.button("Redo").is_enabled()) == (
            bool(self.done),
            bool(self.undone),
        )
        self.kinds_checked.add(page.chosen("kind"))

    # The model

    def change(self, **changes):
        new = dataclasses.replace(self.work.copy(), **changes)
        if new != self.work:
            self.done, self.undone = [*self.done, self.work][-100:], []
        self.arrive(new)

    def arrive(self, work):
        self.work = work
        if model := re.fullmatch(r"\w+, (.+), tp (\d)", work.name):
            self.model = model[1], int(model[2])
        elif work.name in PRESETS["causal conv1d"]:
            self.model = DEFAULT_MODEL

    def put(self, **tilings):
        changed = {
            self.work.place_of(name): each for name, each in tilings.items() if each != self.work.tiling_of(name)
        }
        self.change(tilings=self.work.tilings | changed)

    def visit(self, name, problem):
        self.change(name=name, problems=self.work.problems | {name: problem.using("default")})

    def visit_preset(self, name):
        if name in PRESETS["causal conv1d"]:
            label = name if self.model == DEFAULT_MODEL else "{}, {}, tp {}".format(name, *self.model)
            self.visit(label, al.workloads.get(name, *self.model))
        else:
            self.visit(name, self.work.problems.get(name) or al.workloads.get(name))

    def best(self, name):
        problem = self.work.problem_of(name)
        return tuned(problem, self.work.chip, self.target if isinstance(problem, al.Conv3d) else None)

    def moved(self, field, value, is_offered=True):
        """Other fields may move only while they follow, and only as the page says."""
        old = self.work.tiling
        new = old.replace(**{field: value})
        if self.follow and new != old:
            names = {each.metadata["vendor_name"]: name for name, each in old.fields().items()}
            for label, before, after in re.findall(r"(\w+) (\d+) → (\d+)", self.page.text(".al-followed")):
                name = names.get(label, label)
                assert (name != field, getattr(old, name)) == (True, int(before))
                new = new.replace(**{name: int(after)})
            assert not is_offered or al.analyze(self.work.problem, self.work.chip, new).legal
        self.put(**{self.work.name: new})

    def some_slider(self):
        rows = self.page.root.locator(".al-field:has([type=range]:enabled)")
        field = self.rng.choice(rows.evaluate_all("rows => rows.map(row => row.dataset.control)"))
        return field, self.page.steps(field)

    def some_preset(self):
        kind = self.rng.choice([*PRESETS, "conv3d", "causal conv1d"])
        return self.rng.choice(PRESETS[kind])

    def new_file(self, suffix):
        self.files += 1
        return self.page.folder / f"file{self.files}{suffix}"

    # The actions. One that returns False does not apply here.

    def drag(self):
        field, steps = self.some_slider()
        self.page.drag(field, *(values := self.rng.choices(steps, k=3)))
        self.moved(field, values[-1])

    def drag_while_slow(self):
        self.page.kernel.run("lag = 0.1")
        self.drag()
        self.page.kernel.run("lag = 0")

    def press_an_arrow_key(self):
        field, steps = self.some_slider()
        place, step = steps.index(getattr(self.work.tiling, field)), self.rng.choice([-1, 1])
        self.page.control(field, "range").press("ArrowRight" if step > 0 else "ArrowLeft")
        self.page.rest()
        self.moved(field, steps[min(max(place + step, 0), len(steps) - 1)])

    def type_a_value(self):
        field, steps = self.some_slider()
        value = self.rng.choice(steps) * self.rng.choice([1, 2])
        self.page.type(field, value)
        self.moved(field, value, is_offered=value in steps)

    def tick_a_flag(self):
        rows = self.page.root.locator(".al-flag:has(:enabled)")
        if not (flags := rows.evaluate_all("rows => rows.map(row => row.dataset.control)")):
            return False
        self.page.tick(self.page.control(field := self.rng.choice(flags), "checkbox"))
        return self.moved(field, not getattr(self.work.tiling, field))

    def switch_following(self):
        self.page.switch_following()
        self.follow = not self.follow

    def choose_a_problem(self):
        self.page.choose(name := self.some_preset())
        self.visit_preset(name)

    def choose_a_kind(self):
        self.page.select("kind", kind := self.rng.choice(["fill", "elementwise"]))
        shown = self.page.chosen("problem")
        assert al.workloads.get(shown).title == kind
        self.visit_preset(shown)

    def choose_a_model(self):
        if (preset := self.page.chosen("problem")) not in PRESETS["causal conv1d"]:
            return False
        if self.rng.random() < 0.5:
            self.model = self.rng.choice(["qwen3.5-27b", "mamba-2.8b", DEFAULT_MODEL[0]]), self.model[1]
            self.page.select("model", self.model[0])
        else:
            self.model = self.model[0], self.rng.choice([1, 2, 4])
            self.page.select("tp", str(self.model[1]))
        return self.visit_preset(preset)

    def choose_a_chip(self):
        self.page.select("chip", chip := self.rng.choice(["910B2", "910B3", "910B4"]))
        self.change(chip=chip)

    def choose_a_kernel(self):
        if not isinstance(self.work.problem, al.CausalConv1d):
            return False
        kernel = "default" if self.work.problem.is_variant else "blocked"
        self.page.select("kernel", KERNELS[kernel])
        return self.change(conv_kernel=kernel)

    def choose_a_route(self):
        if not isinstance(self.work.problem, al.Conv3d):
            return False
        self.target = None if self.target else "knowledge_base"
        return self.page.select("delivery route", "for a knowledge base" if self.target else "for a struct or C++")

    def edit_the_problem(self):
        problem, number = self.work.problem, 16 * self.rng.randrange(3, 400)
        if isinstance(problem, al.CausalConv1d):
            changes = {"dim": number}
        elif isinstance(problem, al.Conv3d):
            changes = {"bias": not problem.bias, "input_shape": (2, problem.input_shape[1], 4, 16, number // 16 + 16)}
        else:
            return False
        self.page.edit(**{name: str(value) for name, value in changes.items()})
        name = self.page.chosen("problem")
        assert "edited" in name
        return self.visit(name, problem.replace(**changes))

    def apply_no_change(self):
        self.page.edit()

    def open_the_layers(self):
        self.rng.choice([self.page.open, self.page.upload])(self.page.folder / NETWORK)
        self.page.turn_to("Layers")
        name = self.page.text(".al-layers [aria-selected=true] td:first-child")
        self.change(name=name, problems=self.work.problems | LAYERS)

    def choose_a_layer(self):
        if self.work.name not in LAYERS:
            return False
        self.page.turn_to("Layers")
        self.page.press(name := self.rng.choice(list(LAYERS)))
        return self.change(name=name)

    def tune(self):
        self.page.press("Tune")
        self.put(**{self.work.name: self.best(self.work.name)})

    def tune_all_and_export_all(self):
        if self.work.name not in LAYERS:
            return False
        page, work = self.page, self.work
        if any(work.tilings.get(work.place_of(name), self.best(name)) != self.best(name) for name in LAYERS):
            return False  # that also pins the user's own tiling, which another test covers
        page.turn_to("Layers")
        page.press("Tune all")
        self.put(**{name: self.best(name) for name in LAYERS})
        page.save("Export all", (path := self.new_file(".json")).name)
        exported = {each["name"]: each["tiling"] for each in json.loads(path.read_text())["tilings"]}
        assert exported == {name: self.best(name).as_dict() for name in LAYERS}
        return None

    def reset(self):
        self.page.press("Reset")
        self.put(**{self.work.name: al.vendor_tiling(self.work.problem, self.work.chip)})

    def fix(self):
        if not (buttons := self.page.button("Fix")).count():
            return False
        names = {each.metadata["vendor_name"]: name for name, each in self.work.tiling.fields().items()}
        promised = re.findall(r"(\w+) to (\d+)", buttons.first.get_attribute("title"))
        self.page.press("Fix")
        changes = {names.get(label, label): int(value) for label, value in promised}
        return self.put(**{self.work.name: self.work.tiling.replace(**changes)})

    def undo(self):
        if not self.done:
            return False
        self.page.press("Undo")
        self.undone.append(self.work)
        return self.arrive(self.done.pop())

    def redo(self):
        if not self.undone:
            return False
        self.page.press("Redo")
        self.done.append(self.work)
        return self.arrive(self.undone.pop())

    def pin(self):
        work, pins = self.work, self.work.pins.get(self.work.place, {})
        self.page.press("Pin")
        if new := [name for name in self.page.pins if name not in work.pins_in_view]:
            self.change(pins=work.pins | {work.place: pins | {new[0]: work.tiling}})
        assert sorted(self.page.pins) == sorted(self.work.pins_in_view)
        assert list(self.work.pins[work.place].values()).count(work.tiling) == 1

    def use_a_pin(self):
        work = self.work
        if not (labels := sorted(work.pins_in_view)):
            return False
        label, action = self.rng.choice(labels), self.rng.choice(["recall", "recall", "unpin"])
        assert sorted(self.page.pins) == labels
        self.page.tick(self.page.root.locator(f'[data-act={action}][data-value="{label}"]'))
        place, name = work.pins_in_view[label]
        if action == "unpin":
            return self.change(pins=work.pins | {place: {k: v for k, v in work.pins[place].items() if k != name}})
        if place == work.place:
            return self.put(**{work.name: work.pins[place][name]})
        return self.change(conv_kernel=place[2], tilings=work.tilings | {place: work.pins[place][name]})

    def look_at_a_tab(self):
        is_small = self.work.name in (OWN, "short_chunks", "fill_1m", *LAYERS)
        self.page.turn_to(self.rng.choice(["Work map", "Roofline", "Values", *["Pareto", "Timeline"] * is_small]))
        self.check()
        self.page.turn_to("Footprint")

    def click_in_the_sweep(self):
        page, work = self.page, self.work
        page.turn_to("Sweep")
        box = page.root.locator(".al-picture svg").bounding_box()
        page.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] * self.rng.uniform(0.25, 0.55))
        page.rest()
        point = {name: page.fields[name] for name in (page.chosen("across"), page.chosen("up")) if name}
        if not page.shows(work.tiling):  # a click on the present point changes nothing
            self.has_moved_by_sweep = True
            planned = al.plan(work.problem, work.chip, work.tiling, **point)
            self.put(**{work.name: planned if self.follow else work.tiling.replace(**point)})
        page.turn_to("Footprint")

    def execute(self):
        if self.work.name not in (OWN, "short_chunks", "fill_1m", *LAYERS):
            return False
        self.page.press("Execute")
        errors = [each for each in al.check(*self.launch) if each.severity == "error"]
        assert ("would not fit" if errors else "Passed") in self.page.text(".al-view")
        return self.page.turn_to("Footprint")

    @property
    def launch(self):
        return self.work.problem, self.work.chip, self.work.tiling

    def export_the_tiling(self):
        (path := self.new_file(".json")).write_text("older")
        self.page.save("Export tiling", path.name)
        assert path.read_text() == "older"
        if al.analyze(*self.launch).legal:
            self.page.press("Replace")
            (exported,) = json.loads(path.read_text())["tilings"]
            assert (exported["chip"], exported["tiling"]) == (self.work.chip, self.work.tiling.as_dict())
        else:
            assert "illegal" in self.page.messages

    def export_a_report(self):
        if self.work.name not in (OWN, "short_chunks", "decode_32", "mtp3_ending", "fill_1m", *LAYERS):
            return False
        self.page.save("Export report", (path := self.new_file(".html")).name)
        study = al.Study.load(path, [own_kernels.clear])
        assert (list(study.problems), study.chip.name) == ([self.work.problem], self.work.chip)
        assert study.candidate(study.problems.names[0]) == self.work.tiling
        assert self.page.figures["predicted time"] in path.read_text("utf-8")
        return None

    def save_and_start_again(self):
        if self.variant_checks and not isinstance(self.work.problem, al.CausalConv1d):
            self.page.choose("short_chunks")  # a study has each problem's own kernel, and not the last choice
            self.visit_preset("short_chunks")
        page, work = self.page, self.work
        page.save("Save study", (path := self.new_file(".toml")).name)
        study = al.Study.load(path, [own_kernels.clear])
        stored = {chip.name: tilings for chip, tilings in {study.chip: study.tilings, **study.other_chips}.items()}
        for place in {*work.tilings, *work.pins}:
            (name, chip, kernel), on_chip = place, stored.get(place[1], {})
            problem = work.problems[name].using(kernel)
            names = [each for each in (name, f"{name}, on the kernel {kernel}") if each in on_chip]
            named = next((on_chip[each] for each in names if study.problems[each] == problem), {})
            vendor = al.vendor_tiling(problem, chip)
            assert [vendor, *named.values()][-1] == work.tilings.get(place, vendor)
            assert {key: each for key, each in named.items() if key != "chosen"} == work.pins.get(place, {})
        page.start("own_kernels.clear.problem(x=own_kernels.X)")
        page.open(path.name)
        self.model, self.done, self.undone = DEFAULT_MODEL, [Work(OWN, {OWN: work.problems[OWN]})], []
        self.arrive(work)

    def set_from_python(self):
        work = self.work
        self.page.kernel.run("explorer.tiling = al.tune(explorer.problem, explorer.chip, max_cores=8).tiling")
        self.put(**{work.name: al.tune(work.problem, work.chip, max_cores=8).tiling})
        self.page.turn_to("Footprint")  # its answer comes after that of the change

    def hurry_through_problems_and_chips(self):
        with self.page.frozen():
            for action in (self.tune, self.choose_a_problem, self.choose_a_chip, self.reset, self.choose_a_problem):
                action()

    def leave_or_cancel_a_slow_tuning(self):
        page, chip = self.page, self.rng.choice(["910B1", "910B2C", "910_9391", "910_9381", "910_9372"])
        with page.holding("tuning"):
            page.select("chip", chip)
            page.press("Tune")
            page.answered()
            self.change(chip=chip)
            name, is_slow, cancels = self.work.name, page.button("Cancel").count() == 1, self.rng.random() < 0.5
            if not is_slow:  # it was found on an earlier visit
                self.put(**{name: self.best(name)})
            elif cancels:
                page.press("Cancel")
            else:
                self.choose_a_problem()
            page.answered()
        if is_slow and not cancels:
            self.put(**{name: self.best(name)})
        self.check()
        self.choose_a_chip()

    def drag_a_slider_of_the_last_problem(self):
        name, field, steps = "r3d18_last" if self.work.name == "fill_1m" else "fill_1m", *self.some_slider()
        with self.page.frozen():
            self.page.choose(name)
            self.page.drag(field, steps[0], steps[-1])
        self.visit_preset(name)

    def drag_and_leave_at_once(self):
        if self.work.name not in (*PRESETS["conv3d"], "fill_1m", OWN):
            return False
        name, (field, steps) = self.work.name, self.some_slider()
        with self.page.frozen():
            self.page.drag(field, *(values := self.rng.choices(steps, k=2)))
            self.page.choose("silu_4096x6144")
            self.page.choose(name)
        self.moved(field, values[-1])
        self.visit_preset("silu_4096x6144")
        return self.visit_preset(name)


# How often each action is in one shuffled deck.
DECK = Counter(
    {
        **{"drag": 5, "drag_while_slow": 2, "press_an_arrow_key": 3, "type_a_value": 4, "tick_a_flag": 2},
        **{"switch_following": 3, "choose_a_problem": 8, "choose_a_kind": 1, "choose_a_model": 2, "choose_a_chip": 3},
        **{"open_the_layers": 2, "tune": 3, "undo": 3, "pin": 2, "use_a_pin": 2, "choose_a_kernel": 2},
    }
) + Counter(
    (
        *("choose_a_route", "edit_the_problem", "apply_no_change", "choose_a_layer", "tune_all_and_export_all"),
        *("reset", "fix", "redo", "look_at_a_tab", "click_in_the_sweep", "execute", "export_the_tiling"),
        *("export_a_report", "save_and_start_again", "set_from_python", "hurry_through_problems_and_chips"),
        *("drag_a_slider_of_the_last_problem", "drag_and_leave_at_once", "leave_or_cancel_a_slow_tuning"),
    )
)


def test_the_page_the_kernel_and_the_files_agree_after_every_action(explorer):
    walk, counts, waiting = Walk(explorer), Counter(), []
    for number in range(ACTIONS):
        # An action that does not apply now stays at the front, and so gets the first turn in which it does.
        while not (name := next((name for name in waiting if getattr(walk, name)() is not False), None)):
            waiting += walk.rng.sample(list(DECK.elements()), DECK.total())
        print(number, name, walk.work.place)
        waiting.remove(name)
        counts[name] += 1
        walk.check()
    walk.save_and_start_again()
    walk.check()
    assert (set(counts), walk.kinds_checked, walk.has_moved_by_sweep) == (set(DECK), set(PRESETS), True)
    assert walk.variant_checks
