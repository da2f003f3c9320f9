"""Messages that name Python's arguments, in the terms of the command line."""

_OPTIONS = {
    "overwrite=True": "--overwrite",
    "turn_off_hf32=True": "--turn-off-hf32",
    "small_gains=True": "--small-gains",
    "register it first, or pass it: Study.load(path, kernels=[...])": "pass its file as --kernels FILE.py",
    "Study.load(path, kernels=[...])": "--kernels FILE.py",
    "register it first": "pass the file that registers it as --kernels FILE.py",
}


def in_options(message: str) -> str:
    for in_python, option in _OPTIONS.items():
        message = message.replace(in_python, option)
    return message
