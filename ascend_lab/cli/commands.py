"""The commands and their options. The work is imported only when one runs, so that help is instant."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ascend_lab as al
from ascend_lab.cli.wording import in_options

if TYPE_CHECKING:
    from ascend_lab.cli.subject import CommandInput


class _Commands(typer.core.TyperGroup):
    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except EOFError as error:  # Typer would take it for Ctrl-D, and exit with the status of a failed check
            raise OSError(f"A file ended too early: {error}") from error


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)

What = Annotated[
    str, typer.Argument(metavar="WHAT", help="A preset, network, traffic, study, report, config.json, table or log.")
]
ChipName = Annotated[
    str | None, typer.Option(help="A name, a platform .ini or a saved chip. [default: the study's, or 910B2]")
]
Model = Annotated[str | None, typer.Option(help="The model that gives a serving batch or traffic its channels.")]
Ranks = Annotated[int | None, typer.Option(help="Tensor-parallel size.")]
Only = Annotated[str | None, typer.Option("--problem", help="Just this problem of several.")]
Named = Annotated[
    str | None,
    typer.Option("--tiling", help="A study's tiling, 'vendor', 'host' or 'tuned'. [default: the study's last]"),
]
Pins = Annotated[
    list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Pins a field; the others follow.")
]
Using = Annotated[
    str | None,
    typer.Option(metavar="KERNEL", help="Another kernel, set against the vendor's. `ascend-lab kernels` lists them."),
]
Kernels = Annotated[
    list[Path] | None, typer.Option(metavar="FILE.py", help="A Python file to run, for your own kernels. Repeatable.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")]


def _subject(context: typer.Context) -> "CommandInput":
    from ascend_lab.cli.subject import CommandInput

    return CommandInput(**{name: value for name, value in context.params.items() if name in CommandInput.OPTIONS})


@app.callback()
def about() -> None:
    """Try, tune and review tilings of Ascend NPU kernels, without a device. All times are predicted.

    \b
    ascend-lab report hunyuan_enc_down --chip 910B2 -o review.html
    ascend-lab compare chat_4k_a --using blocked
    ascend-lab lab
    """


@app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def lab(
    context: typer.Context, folder: Annotated[Path, typer.Option(help="Where to work.")] = Path("ascend_lab_notebooks")
) -> None:
    """Copy the notebooks to a folder, and open JupyterLab there.

    Files that are already there are kept. Other options go to JupyterLab.

    \b
    ascend-lab lab --folder tuning --port 8890
    """
    from ascend_lab.cli.lab import open_lab

    open_lab(folder, context.args)


@app.command("compile")
def compile_ahead() -> None:
    """Compile the built-in kernels now, so that their first use is quick.

    \b
    ascend-lab compile
    """
    typer.echo("Compiling the built-in kernels. This takes about a minute.")
    from ascend_lab.cli import ahead

    ahead.compile_all()
    typer.echo("Done. The compiled code is kept.")


@app.command()
def chips(json: Json = False) -> None:
    """List the chips.

    \b
    ascend-lab chips --json
    """
    from ascend_lab.cli import tables

    tables.show(
        al.Chip.catalogue().reset_index(),
        json,
        ["name", "cube_cores", "vector_cores", "clock_mhz", "ub_bytes", "l1_bytes", "l2_bytes"],
    )


@app.command()
def workloads(json: Json = False) -> None:
    """List the presets, networks and models.

    \b
    ascend-lab workloads | grep wan21
    """
    from ascend_lab.cli import tables

    tables.show(tables.workloads(), json)


@app.command("kernels")
def list_kernels(kernels: Kernels = None, json: Json = False) -> None:
    """List the kernels that --using takes.

    \b
    ascend-lab kernels --kernels my_kernels.py
    """
    from ascend_lab.cli import own_kernels, tables

    tables.show(own_kernels.catalogue(own_kernels.definitions(kernels or ())), json)


@app.command()
def analyze(
    context: typer.Context, what: What, chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None,
    named: Named = None, pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False,
) -> None:  # fmt: skip
    """Show a tiling's time, load, memory and traffic.

    \b
    ascend-lab analyze chat_4k_a --model qwen3.5-27b --tp 2 --set base_dim=2560
    """
    from ascend_lab.cli import tables

    tables.show_analysis(_subject(context), json)


@app.command()
def check(
    context: typer.Context, what: What, chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None,
    named: Named = None, pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False,
    max_regression: Annotated[float, typer.Option(min=0, help="Percent over the baseline's time.")] = 2,
) -> None:  # fmt: skip
    """Exit with 1 on an error finding or a predicted regression.

    \b
    ascend-lab check study.toml --max-regression 5
    """
    from ascend_lab.cli import tables

    raise typer.Exit(0 if tables.show_check(_subject(context), max_regression, json) else 1)


@app.command()
def sweep(
    context: typer.Context, what: What,
    axes: Annotated[list[str] | None, typer.Argument(help="FIELD=A,B,C or FIELD=FIRST:LAST:STEP")] = None,
    chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None, named: Named = None,
    pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False,
    others: Annotated[str, typer.Option(help="What the other fields do: follow, hold or tune.")] = "follow",
    top: Annotated[int, typer.Option(min=0, help="How many of the fastest to print; 0 for all. JSON has all.")] = 20,
) -> None:  # fmt: skip
    """Score a grid over fields of the tiling, chip or problem, and over kernels.

    \b
    ascend-lab sweep chat_4k_a base_dim=512:4096:256 vector_cores=40,48
    ascend-lab sweep chat_4k_a kernel=default,blocked dim=2048,6144
    """
    from ascend_lab.cli import tables

    tables.show_sweep(_subject(context), axes or [], others, top, json)


@app.command()
def tune(
    context: typer.Context, what: What, chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None,
    pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False, overwrite: Overwrite = False,
    target: Annotated[str | None, typer.Option(help="knowledge_base keeps to what a record can deliver.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the result as a study.")] = None,
) -> None:  # fmt: skip
    """Find the tiling with the least predicted time.

    \b
    ascend-lab tune wan21_vae_decoder --target knowledge_base -o wan.toml
    """
    from ascend_lab.cli import ahead, tables

    if output:
        _require_free(output, overwrite, ".toml")
    with ahead.with_second_compiler():
        study = tables.show_tuning(_subject(context), target, json)
    if output:
        study.save(output, overwrite)


@app.command()
def compare(
    context: typer.Context, what: What, chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None,
    named: Named = None, pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False,
    tune_baseline: Annotated[bool, typer.Option("--tune-baseline", help="Tune the vendor's kernel too.")] = False,
) -> None:  # fmt: skip
    """Set a kernel or a tiling against the vendor's, problem by problem.

    Without a tiling or --set it takes the tuner's. With --tiling host it takes the kernel's own host rule.

    \b
    ascend-lab compare traffic:mode=mixed,steps=20 --model qwen3.5-27b --using blocked --tiling host
    """
    from ascend_lab.cli import comparison

    comparison.show_comparison(_subject(context), tune_baseline, json)


@app.command()
def verify(
    context: typer.Context, what: What, chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None,
    named: Named = None, pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False,
    whole: Annotated[bool, typer.Option("--whole", help="Run every core, even of a large launch.")] = False,
) -> None:  # fmt: skip
    """Execute a tiling here; exit with 1 if its values are wrong.

    \b
    ascend-lab verify r3d18_down --tiling tuned
    """
    from ascend_lab.cli import tables

    raise typer.Exit(0 if tables.show_verification(_subject(context), whole, json) else 1)


@app.command()
def export(
    context: typer.Context, what: What,
    output: Annotated[Path, typer.Option("--output", "-o", help="File or folder.")],
    chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None, named: Named = None,
    pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False, overwrite: Overwrite = False,
    format: Annotated[str | None, typer.Option(help="bytes, cpp, json, csv, msprof or knowledge_base.")] = None,
    turn_off_hf32: Annotated[bool, typer.Option("--turn-off-hf32", help="Write float32 records too.")] = False,
    small_gains: Annotated[bool, typer.Option("--small-gains", help="Record gains inside the error too.")] = False,
) -> None:  # fmt: skip
    """Write tilings for the vendor's operator. Without a tiling or --set, the tuner's.

    \b
    ascend-lab export hunyuan_enc_down -o tiling.bin
    ascend-lab export hunyuan_vae_decoder --format knowledge_base -o bank
    """
    from ascend_lab.cli import tables
    from ascend_lab.formats.export.export import format_of

    subject = _subject(context)
    subject.require_no_failures()
    for_bank = format_of(output, format) == "knowledge_base"
    tilings = None if for_bank and not subject.has_tilings else subject.tilings(or_else="tuned")
    study, options = subject.study, {"turn_off_hf32": True} if turn_off_hf32 else {}
    if small_gains or (for_bank and len(study.problems) > 1):  # a network's tilings are most often the tuner's
        options["small_gains"] = small_gains
    done = al.export(study.problems, study.chip, tilings, to=output, format=format, overwrite=overwrite, **options)
    tables.say(vars(done), in_options(repr(done)), json)


@app.command()
def report(
    context: typer.Context, what: What,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .html or .md file.")] = Path("review.html"),
    chip: ChipName = None, model: Model = None, tp: Ranks = None, only: Only = None, named: Named = None,
    pins: Pins = None, using: Using = None, kernels: Kernels = None, json: Json = False, overwrite: Overwrite = False,
    title: Annotated[str | None, typer.Option(help="The heading.")] = None,
    csv: Annotated[Path | None, typer.Option("--csv", help="A folder for the tables.")] = None,
    thorough: Annotated[bool, typer.Option("--thorough", help="Verify and simulate more of a large launch.")] = False,
) -> None:  # fmt: skip
    """Write a design review. Without a tiling or --set, of the tuner's against the vendor's.

    \b
    ascend-lab report hunyuan_enc_down --chip 910B2 -o review.html
    ascend-lab report chat_4k_a --using blocked --tiling host
    """
    from ascend_lab.cli import ahead, tables
    from ascend_lab.reports.review import SUFFIXES

    _require_free(output, overwrite, *SUFFIXES)
    with ahead.with_second_compiler():
        review = al.report(_subject(context).with_choice(), title=title, thorough=thorough)
    paths = [*(review.save_tables(csv, overwrite) if csv else []), review.save(output, overwrite)]
    tables.say({"paths": paths, "verdict": review.verdict}, f"{review!r}\nWrote {output}.", json)


def _require_free(path: Path, overwrite: bool, *suffixes: str) -> None:
    """Before the work, which may be long."""
    from ascend_lab._util.files import as_path
    from ascend_lab._util.writing import require_new

    if path.suffix.lower() not in suffixes:
        raise al.ArgumentError(f"The output's name must end in {' or '.join(suffixes)}, unlike {path.name!r}.")
    require_new([as_path(path)], overwrite)
