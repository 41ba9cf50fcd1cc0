"""The layout of each encoding family: what has to be known before any opcode can be probed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

VGPR = 256
NULL = 124
EXEC_LO = 126


@dataclass(frozen=True)
class Slot:
    """A field that can hold an operand.

    Probes put a different register number in each slot, so the number that LLVM prints says which
    slot an operand came from. `values` are tried in order; the largest is that marker.
    """

    name: str
    high: int
    low: int
    bank: str
    values: tuple[int, ...]
    scale: int = 1

    @property
    def mask(self) -> int:
        return (2 << self.high) - (1 << self.low)

    @property
    def marker(self) -> int:
        return max(self.values) % VGPR * self.scale


@dataclass(frozen=True)
class Family:
    name: str
    identity: int
    identity_width: int
    opcode_high: int
    opcode_low: int
    words: int
    slots: tuple[Slot, ...]
    # Other bits that some opcodes need before LLVM decodes them or shows all their operands.
    extras: tuple[int, ...] = (0,)

    @property
    def identity_mask(self) -> int:
        return (1 << 32) - (1 << 32 - self.identity_width)

    @property
    def opcode_mask(self) -> int:
        return (2 << self.opcode_high) - (1 << self.opcode_low)

    @property
    def has_defaults(self) -> bool:
        """Whether the assembler may put anything but zeros in unused fields."""
        return not self.name.startswith(("sop", "vopd"))

    def probes(self, code: int) -> Iterator[int]:
        choices = ([value << slot.low for value in slot.values] for slot in self.slots)
        for fields in product(self.extras, *choices):
            yield self.identity | code << self.opcode_low | sum(fields)


def field(name: str, high: int, low: int, marker: int, bank: str = "-") -> Slot:
    return Slot(name, high, low, bank, (marker, 0))


def source(name: str, low: int, marker: int, bank: str) -> Slot:
    return Slot(name, low + 8, low, bank, (VGPR + marker, marker, 0))


def sources(start: int) -> tuple[Slot, ...]:
    return tuple(source(f"src{n}", start + 9 * n, 16 + 16 * n, f"src{n}") for n in range(3))


def fixed(slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
    return tuple(Slot(s.name, s.high, s.low, s.bank, s.values[:1]) for s in slots)


def flat(name: str, identity: int, extras: tuple[int, ...]) -> Family:
    slots = (
        field("vdst", 39, 32, 8, "dst"),
        field("vaddr", 71, 64, 48, "src0"),
        field("vdata", 62, 55, 32, "src1"),
        Slot("saddr", 6, 0, "-", (16,)),
    )
    return Family(name, identity, 8, 21, 14, 3, slots, extras)


def half(name: str, identity: int, width: int, high: int, low: int, *slots: Slot) -> Family:
    """One half of a dual instruction, probed beside a `v_dual_mov_b32`."""
    words = 3 if "3" in name else 2
    other_half = {
        "vopd.x": 8 << 17 | VGPR + 67 << 32 | 37 << 49,
        "vopd.y": 8 << 22 | VGPR + 67 | 75 << 56,
        "vopd3.x": 8 << 12 | VGPR + 67 << 32 | 75 << 88,
        "vopd3.y": 8 << 18 | VGPR + 67 | 75 << 64,
    }
    return Family(name, identity, width, high, low, words, slots, (other_half[name],))


SRC0 = source("src0", 0, 16, "src0")
VSRC1 = field("vsrc1", 16, 9, 32, "src1")
VDST = field("vdst", 24, 17, 8, "dst")
VDST3 = field("vdst", 7, 0, 8, "dst")
SDST = field("sdst", 22, 16, 8)
SSRC0 = field("ssrc0", 7, 0, 16)
SSRC1 = field("ssrc1", 15, 8, 32)
SIMM16 = field("simm16", 15, 0, 17)
RETURNS = 1 << 52
SCRATCH_VADDR = 1 << 49
BUFFER_OFFEN = 1 << 62
OP_SEL_HI = (0, 3 << 59, 3 << 59 | 1 << 14)
UNUSED_SCALE = VGPR << 50

# Where identities overlap, the first family wins.
FAMILIES = (
    Family("vop1", 0x7E000000, 7, 16, 9, 1, (VDST, SRC0)),
    Family("vopc", 0x7C000000, 7, 24, 17, 1, (SRC0, VSRC1)),
    Family("vop2", 0x00000000, 1, 30, 25, 1, (VDST, SRC0, VSRC1)),
    Family("sop1", 0xBE800000, 9, 15, 8, 1, (SDST, SSRC0)),
    Family("sopc", 0xBF000000, 9, 22, 16, 1, (SSRC0, SSRC1)),
    Family("sopp", 0xBF800000, 9, 22, 16, 1, (SIMM16,)),
    Family("sopk", 0xB0000000, 4, 27, 23, 1, (SDST, SIMM16)),
    Family("sop2", 0x80000000, 2, 29, 23, 1, (SDST, SSRC0, SSRC1)),
    Family(
        "vbuffer", 0xC4000000, 6, 21, 14, 3,
        (
            field("vdata", 39, 32, 8, "dst"),
            field("vaddr", 71, 64, 48, "src0"),
            field("rsrc", 47, 41, 16),
            field("soffset", 6, 0, 4),
        ),
        (BUFFER_OFFEN | 1 << 55,),
    ),
    half("vopd.x", 0xC8000000, 6, 25, 22, field("vdst", 63, 56, 8, "dst"), SRC0, VSRC1),
    half(
        "vopd.y", 0xC8000000, 6, 21, 17,
        Slot("vdst", 55, 49, "dst", (4,), scale=2),
        source("src0", 32, 16, "src0"),
        field("vsrc1", 48, 41, 32, "src1"),
    ),
    Family("vop3p", 0xCC000000, 8, 23, 16, 2, (VDST3, *sources(32)), (*OP_SEL_HI, UNUSED_SCALE)),
    half(
        "vopd3.x", 0xCF000000, 8, 23, 18,
        field("vdst", 71, 64, 8, "dst"),
        SRC0,
        field("vsrc1", 55, 48, 32, "src1"),
        field("vsrc2", 63, 56, 48, "src2"),
    ),
    half(
        "vopd3.y", 0xCF000000, 8, 17, 12,
        field("vdst", 95, 88, 8, "dst"),
        source("src0", 32, 16, "src0"),
        field("vsrc1", 79, 72, 32, "src1"),
        field("vsrc2", 87, 80, 48, "src2"),
    ),
    Family(
        "vimage", 0xD0000000, 6, 21, 14, 3,
        tuple(field(f"group{n}", 71 + 8 * n, 64 + 8 * n, 8 + 8 * n) for n in range(4)),
        (1 | 1 << 22 | NULL << 56,),
    ),
    Family(
        "vop3", 0xD4000000, 6, 25, 16, 2,
        (Slot("sdst", 14, 8, "-", (0, 4)), VDST3, *sources(32)),
        (0, EXEC_LO),
    ),
    Family(
        "vds", 0xD8000000, 6, 25, 18, 2,
        (
            field("vdst", 63, 56, 8, "dst"),
            field("addr", 39, 32, 16, "src0"),
            field("data0", 47, 40, 32, "src1"),
            field("data1", 55, 48, 48, "src2"),
        ),
    ),
    flat("vflat", 0xEC000000, (RETURNS, 0)),
    flat("vscratch", 0xED000000, (SCRATCH_VADDR,)),
    flat("vglobal", 0xEE000000, (RETURNS, RETURNS | NULL - 16, 0)),
    Family(
        "smem", 0xF4000000, 6, 18, 13, 2,
        (
            field("sdata", 12, 6, 16),
            Slot("sbase", 5, 0, "-", (16, 0), scale=2),
            field("soffset", 63, 57, 4),
            field("offset", 55, 32, 48),
        ),
    ),
)  # fmt: skip

# A scale prefix and a matrix instruction. The opcode field is the body's.
SCALED = Family(
    "vop3px2", 0xCC000000, 8, 87, 80, 4,
    fixed((
        field("vdst", 71, 64, 8, "dst"),
        *sources(96),
        source("scale0", 32, 64, "-"),
        source("scale1", 41, 72, "-"),
    )),
    tuple(0xCC << 88 | UNUSED_SCALE | high << 64 for high in OP_SEL_HI),
)  # fmt: skip
SCALE_PREFIXES = (0x35, 0x3A)
SCALED_BODIES = (0x33, 0x88)
