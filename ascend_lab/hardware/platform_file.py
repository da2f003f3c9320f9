"""A CANN platform .ini as a chip's fields."""

import re
from pathlib import Path
from typing import Any

from ascend_lab._util.files import read_text
from ascend_lab.errors import FormatError
from ascend_lab.hardware import catalogue

# CANN 8.1's files have no NpuArch.
_ARCHITECTURES = {"dav-c100": 1001, "dav-m200": 2002, "dav-c220": 2201, "dav-m300": 3002, "dav-c310": 3510}
_HOLDS_BACK = ("ascend910b", "ascend910_93")
_MOST_BYTES = 2**22


def _sections(path: Path) -> dict[str, dict[str, str]]:
    """As the vendor's loader reads it, unlike configparser: an empty value is absent, and the first one wins."""
    sections: dict[str, dict[str, str]] = {}
    keys: dict[str, str] = {}
    text = read_text(path, _MOST_BYTES)
    if text.startswith("# [Platform Info"):  # the vendor's go on past what we read, so a last line may be cut short
        text = text.rpartition("\n")[0]
    for line in map(str.strip, text.split("\n")):
        if line.startswith("["):
            keys = {}
            sections.setdefault(line.strip("[] ").lower(), keys)
        elif not line.startswith("#") and (value := re.split("[#;]", line.partition("=")[2])[0].strip()):
            keys.setdefault(line.partition("=")[0].strip().lower(), value)
    return sections


def chip_fields(path: Path) -> dict[str, Any]:
    """What CANN would tell a tiler. Bandwidths and costs are the catalogue's, or follow from the rates."""
    sections = _sections(path)

    def text(section: str, key: str, default: str | None = None) -> str:
        if (value := sections.get(section.lower(), {}).get(key.lower(), default)) is None:
            raise FormatError(f"{path} has no {key} in [{section}]. Is it a whole CANN platform file?")
        return value

    def number(section: str, key: str, default: str | None = None) -> int:
        if not ((value := text(section, key, default)).isdecimal() and len(value) < 19):
            raise FormatError(f"{path}: {key} in [{section}] is {value!r:.40}, not a whole number.")
        return int(value)

    def speed(section: str, key: str) -> int:
        """The vendor leaves these out for some small chips."""
        if not text(section, key, ""):
            raise FormatError(
                f"{path} has no {key} in [{section}]. Times depend on it, so a chip without it is not modelled. "
                "If the file was cut short, copy it again. If you know the value, add it."
            )
        return number(section, key)

    name = text("version", "SoC_version")
    name = name[6:] if name.lower().startswith("ascend") else name
    name = next((known for known in catalogue.chip_names() if known.lower() == name.lower()), name)
    compiler = _ARCHITECTURES.get(text("version", "CCEC_AIC_version", "").lower()[:8])
    arch = number("version", "NpuArch", None if compiler is None else str(compiler))
    separate = text("SoCInfo", "core_type_list", "").replace(" ", "").lower() == "cubecore,vectorcore"
    cube, vector = (number("SoCInfo", f"{kind}_core_cnt" if separate else "ai_core_cnt") for kind in ("cube", "vector"))
    held_back = catalogue.held_back_bytes(arch) if text("version", "Short_SoC_version").lower() in _HOLDS_BACK else 0
    mhz, l2_rate = speed("AICoreSpec", "cube_freq"), speed("AICoreMemoryRates", "l2_rate")
    fields = {
        "name": name,
        "arch": arch,
        "cube_cores": cube,
        "vector_cores": vector,
        "clock_mhz": mhz,
        **{f"{memory}_bytes": number("AICoreSpec", f"{memory}_size") - held_back for memory in ("ub", "l1")},
        **{f"l0{part}_bytes": number("AICoreSpec", f"l0_{part}_size") for part in "abc"},
        "bt_bytes": number("AICoreSpec", "bt_size", "0"),
        "fixbuf_bytes": number("AICoreSpec", "fb0_size", "0"),
        "l2_bytes": number("SoCInfo", "l2_size"),
        "gm_bytes": number("SoCInfo", "memory_size", "0") or None,
        "l2_rate": l2_rate,
    }
    if name in catalogue.chip_names():
        return catalogue.figures(name)[0] | fields
    rates = catalogue.bandwidths(arch, cube * mhz, l2_rate, speed("AICoreMemoryRates", "ddr_rate"))
    return fields | {field: value for field, (value, _) in rates.items()} | {"costs": catalogue.fitted_costs(arch)}
