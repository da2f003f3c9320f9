"""The conv3d tiling."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ascend_lab.kernels.base.tiling import Tiling, choice, record_value

SPLIT_FIELDS = ("batch_dim", "group_dim", "do_dim", "n_dim", "m_dim")  # in a block index, m varies fastest
DOUBLE_BUFFER_BITS = {"double_l0a": 1, "double_l0b": 2, "double_l0c": 4, "double_al1": 8, "double_bl1": 16}


class TilerHistory(NamedTuple):
    """What the vendor's tiler leaves in the record and the kernel ignores."""

    al1_full_load: int = 0
    bl1_full_load: int = 0
    bypassed_k_bl1_tail: int = 0


def _double(bit: int, what: str) -> Any:
    return choice(
        f"pBufferFlag & {bit}", "buffering", f"two buffers for {what}", packed_into="pBufferFlag", default=False
    )


@dataclass(frozen=True, kw_only=True)
class Conv3dTiling(Tiling):
    """A, m and `l0a` always mean the input; B, n and `l0b` the weights. K is the padded reduction."""

    batch_dim: int = choice("batchDim", "cores", "cores along the batch", default=1)
    group_dim: int = choice("groupDim", "cores", "cores along the fused groups", default=1)
    do_dim: int = choice("doDim", "cores", "cores along the output depth", default=1)
    n_dim: int = choice("nDim", "cores", "cores along the output channels", default=1)
    m_dim: int = choice("mDim", "cores", "cores along the output pixels", default=1)
    m_al1: int = choice("mAL1", "L1", "output pixels for each input load")
    m_l0: int = choice("mL0", "L0", "output pixels in one tile")
    n_l0: int = choice("nL0", "L0", "output channels in one tile")
    k_l0: int = choice("kL0", "L0", "K of one Mmad")
    k_al1: int = choice("kAL1", "L1", "K of one input load")
    k_bl1: int = choice("kBL1", "L1", "K of one weight load; 0 under bypass", default=0)
    n_bl1: int = choice("nBL1", "L1", "output channels of one weight load; 0 under bypass", default=0)
    iterate_mn_order: int = choice("iterateMNOrder", "L1", "0: weights stay in L1; 1: the input stays", default=0)
    bl1_bypass: bool = choice("bl1BypassFlag", "buffering", "weights go straight to L0B", default=False)
    bias_full_load: bool = choice("biasFullLoadFlag", "buffering", "the core's whole bias stays in L1", default=False)
    double_l0a: bool = _double(1, "the input in L0")
    double_l0b: bool = _double(2, "the weights in L0")
    double_l0c: bool = _double(4, "the accumulator")
    double_al1: bool = _double(8, "the input in L1")
    double_bl1: bool = _double(16, "the weights in L1")
    history: TilerHistory = field(default=TilerHistory(), compare=False, repr=False)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        bits = record_value(record, "pBufferFlag", allowed=range(64))  # bit 32 is int8's vector buffer
        fields: dict[str, Any] = {name: bits & bit != 0 for name, bit in DOUBLE_BUFFER_BITS.items()}
        for name, vendor_name in _RECORD_NAMES.items():
            fields[name] = record_value(
                record, vendor_name, allowed=range(2) if cls.fields()[name].type is bool else None
            )
        history = TilerHistory(*(record_value(record, key, 0) for key in ("al1FullLoad", "bl1FullLoad", "kBL1Tail")))
        return cls(**fields, history=history)

    def vendor_fields(self) -> dict[str, int]:
        """The free choices under the vendor's names."""
        bits = sum(bit for name, bit in DOUBLE_BUFFER_BITS.items() if getattr(self, name))
        return {vendor_name: getattr(self, name) for name, vendor_name in _RECORD_NAMES.items()} | {"pBufferFlag": bits}


_RECORD_NAMES = {
    name: spec.metadata["vendor_name"] for name, spec in Conv3dTiling.fields().items() if name not in DOUBLE_BUFFER_BITS
}
