"""Learns one opcode from LLVM: finds an encoding that it decodes, then flips each spare bit."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cmp_to_key

from families import NULL, Family, Slot
from llvm import Decoded, Disassembler

LITERAL = 0x5678
REGISTER = re.compile(r"(?:-|\||sext\()*([sv])\[?(\d+)(?::(\d+))?\b")
SYMBOLIC = re.compile(r"hwreg|sendmsg|instid|depctr")
TOKEN = re.compile(r"(?:\[.*?\]|\(.*?\)|[^ ,])+")
IMPLICIT = {"VCC": "vcc", "VCC_LO": "vcc", "EXEC": "exec", "M0": "m0", "SCC": "scc"}

# AMDGPU::OperandType, which LLVM's installed headers do not have. It decides how constants read.
TYPES_WITH_LITERALS = "i32 i64 i16 f32 f64 bf16 f16 v2bf16 v2f16 v2f16 v2i16 v2f16 v2i32 v2f32"
TYPES_INLINE_ONLY = "i16 i32 i64 bf16 f16 f32 f64"
CONSTANT_TYPES = {
    **{n: ("il", name) for n, name in enumerate(TYPES_WITH_LITERALS.split(), 13)},
    **{n: ("i", name) for n, name in enumerate(TYPES_INLINE_ONLY.split(), 27)},
    24: ("l", "v2f16"),
}


@dataclass
class Operand:
    name: str
    dwords: int
    access: str
    notes: dict[str, str] = field(default_factory=dict)


@dataclass
class Immediate:
    name: str
    style: str


@dataclass
class Row:
    family: Family
    code: int
    mnemonic: str
    bits: int
    operands: list[Operand | Immediate]
    implicit: list[Operand]
    # Each is a name and its definition.
    modifiers: list[tuple[str, str]]
    classes: list[str] = field(default_factory=list)
    # The processors that have it, unless all do.
    processors: list[str] | None = None


class Text:
    """Assembly, taken apart. Of a dual instruction only the half being probed is kept."""

    def __init__(self, family: Family, decoded: Decoded) -> None:
        self.decoded = decoded
        text = decoded.text.split(" :: ")[-1 if family.name.endswith(".y") else 0]
        self.mnemonic, _, rest = text.partition(" ")
        self.operands: list[str] = []
        self.modifiers: dict[str, str] = {}
        for token in [rest] if re.match("instid|depctr", rest) else TOKEN.findall(rest):
            name = token.partition(":")[0]
            is_operand = REGISTER.match(token) or token in ("off", "null", "vcc_lo")
            if is_operand or not re.fullmatch(r"[a-z]\w*", name):
                self.operands.append(token)
            else:
                self.modifiers["omod" if name in ("mul", "div") else name] = token

    def register(self, slot: Slot) -> str:
        return next((text for text in self.operands if number(text) == slot.marker), "")

    def dwords(self, slot: Slot) -> int:
        found = REGISTER.match(self.register(slot))
        return int(found[3] or found[2]) - slot.marker + 1 if found else 0

    def access(self, slot: Slot) -> str:
        uses = {r.access for r in self.decoded.registers if number_in(r.name) == slot.marker}
        return "".join(sorted(uses)) or "r"


def number(operand: str) -> int | None:
    found = REGISTER.match(operand)
    return int(found[2]) if found else None


def number_in(register: str) -> int | None:
    found = re.match(r"[SV]GPR(\d+)", register)
    return int(found[1]) if found else None


def first_usable(llvm: Disassembler, family: Family, probes: Iterable[int]) -> int | None:
    """The first probe whose operands are all valid and can be traced to a slot."""
    markers = {None} | {slot.marker for slot in family.slots}
    for bits in probes:
        decoded = llvm(bits | LITERAL << 32 * family.words)
        if not decoded or "/*" in decoded.text:
            continue
        traced = all(number(operand) in markers for operand in Text(family, decoded).operands)
        misplaced = any(r.name.startswith("VGPR") and r.group[0] == "S" for r in decoded.registers)
        if traced and not misplaced:
            return bits
    return None


def spell_bits(bits: list[int]) -> str:
    if len(bits) > 2 and bits == list(range(bits[0], bits[-1] + 1)):
        return f"{bits[0]}-{bits[-1]}"
    return ",".join(map(str, bits))


class Prober:
    """Questions about one opcode, asked by changing the encoding `bits`."""

    def __init__(self, llvm: Disassembler, family: Family, bits: int) -> None:
        self.llvm, self.family, self.bits = llvm, family, bits % (1 << 32 * family.words)
        decoded = llvm(bits | LITERAL << 32 * family.words)
        assert decoded
        self.text = Text(family, decoded)
        self.slots = [slot for slot in family.slots if self.text.register(slot)]
        taken = family.identity_mask | family.opcode_mask | sum(s.mask for s in self.slots)
        if "vopd" in family.name:
            # Both opcodes, and the bit that the second destination takes its parity from.
            taken |= (1 << 32) - 1 | (1 << 56 if family.name == "vopd.y" else 0)
        if family.name == "vop3px2":
            taken |= 0xFF << 16 | 0xFF << 88
        spare = [] if "sop" in family.name else range(32 * family.words)
        flips = ((bit, self.read(bits ^ 1 << bit)) for bit in spare if not taken >> bit & 1)
        self.flips = {bit: text for bit, text in flips if text}

    def read(self, bits: int) -> Text | None:
        decoded = self.llvm(bits | LITERAL << 32 * self.family.words)
        text = Text(self.family, decoded) if decoded else None
        return text if text and text.mnemonic == self.text.mnemonic else None

    def with_slot(self, slot: Slot, value: int) -> Text | None:
        return self.read(self.bits & ~slot.mask | value << slot.low & slot.mask)

    def bits_changing(self, aspect: Callable[[Text], object]) -> list[int]:
        return [bit for bit, text in self.flips.items() if aspect(text) != aspect(self.text)]

    def bits_of(self, modifier: str) -> list[int]:
        return self.bits_changing(lambda text: text.modifiers.get(modifier))

    def each_value(self, bits: list[int]) -> list[Text | None]:
        cleared = self.bits & ~sum(1 << bit for bit in bits)
        return [
            self.read(cleared | sum((value >> n & 1) << bit for n, bit in enumerate(bits)))
            for value in range(1 << len(bits))
        ]

    def register(self, slot: Slot) -> Operand:
        text = self.text.register(slot)
        operand = Operand(slot.name, self.text.dwords(slot), self.text.access(slot))
        notes = operand.notes
        described = [r for r in self.text.decoded.registers if number_in(r.name) == slot.marker]
        notes["takes"] = "vs" if described and described[0].group.startswith("VS") else text[0]
        if not described:
            # Barrier numbers, which LLVM gives no register class: M0 or a constant.
            notes["takes"] = "mi"
        elif "src" in slot.name or "scale" in slot.name:
            constants, kind = CONSTANT_TYPES.get(described[0].operand_type, ("", ""))
            if constants:
                notes["takes"] += constants
                notes["type"] = kind
        if text.endswith(".l"):
            # The short encodings choose the half with the top bit of the register number.
            notes["high"] = str(slot.low + 7)
            operand.access += "p" if "w" in operand.access else ""
        for bit, flipped in self.flips.items():
            for note, sign in ("neg", "-"), ("abs", "|"), ("sext", "sext"), ("high", ".h"):
                if sign in flipped.register(slot):
                    notes[note] = str(bit)
        if sizing := self.bits_changing(lambda text: text.dwords(slot)):
            widths = (t.dwords(slot) if t else operand.dwords for t in self.each_value(sizing))
            notes["widths"] = f"{'/'.join(map(str, widths))}@{spell_bits(sizing)}"
        elif returning := self.bits_changing(lambda text: text.access(slot)):
            notes["returns"] = str(*returning)
        for base in (s for s in self.slots if s.name == "saddr"):
            without_base = self.with_slot(base, NULL)
            if without_base and without_base.dwords(slot) > operand.dwords:
                notes["base"] = base.name
        return operand

    def immediate(self, position: int, text: str) -> Immediate:
        if symbolic := SYMBOLIC.match(text):
            return Immediate(self.family.slots[-1].name, symbolic[0])
        slot = next(s for s in self.family.slots if s.marker == int(text, 0))
        if text.startswith("0x"):
            return Immediate(slot.name, "signed_hex" if slot.name == "offset" else "hex")
        large = self.with_slot(slot, 0x1111)
        turns_hex = large and large.operands[position].startswith("0x")
        return Immediate(slot.name, "short" if turns_hex else "decimal")

    def operands(self) -> list[Operand | Immediate]:
        found: list[Operand | Immediate] = []
        for position, text in enumerate(self.text.operands):
            if slot := next((s for s in self.slots if s.marker == number(text)), None):
                found.append(self.register(slot))
            elif text == "vcc_lo":
                found.append(Operand("vcc", 1, "w" if position < 2 else "r"))
            elif f"{LITERAL:x}" in text:
                dwords = self.text.decoded.size // 4 - self.family.words
                kind = re.search(r"f\d\d", self.text.mnemonic)
                found.append(Operand("literal", dwords, "r", {"type": kind[0] if kind else "i32"}))
            else:
                found.append(self.immediate(position, text))
        return found

    def implicit(self, explicit: list[Operand | Immediate]) -> list[Operand]:
        shown = {(o.name, o.access) for o in explicit if isinstance(o, Operand)}
        access: dict[str, str] = defaultdict(str)
        decoded = self.text.decoded
        for letter, names in ("r", decoded.implicit_reads), ("w", decoded.implicit_writes):
            for name in dict.fromkeys(IMPLICIT[name] for name in names if name in IMPLICIT):
                if (name, letter) not in shown:
                    access[name] += letter
        # Waves have 32 lanes, so only the scalar instructions that say so use the high half.
        wide = self.text.mnemonic.endswith("exec_b64")
        return [Operand(n, 2 if wide and n == "exec" else 1, a) for n, a in sorted(access.items())]

    def modifier(self, name: str, bits: list[int]) -> str:
        values = {bit: self.flips[bit].modifiers.get(name, "").partition(":")[2] for bit in bits}
        if values[bits[0]].startswith("["):
            elements = ["-"] * len(values[bits[0]].split(","))
            for bit, value in values.items():
                elements[value[1:-1].split(",").index(str(~self.bits >> bit & 1))] = str(bit)
            return f"list {','.join(elements)}"
        if len(bits) <= 4:
            choices = (t.modifiers.get(name, "-") if t else "-" for t in self.each_value(bits))
            return f"choice {spell_bits(bits)} {' '.join(choices)}"
        if name == "bitop3":
            base = int(self.text.modifiers.get(name, ":0").partition(":")[2], 0)
            return f"table {spell_bits(sorted(bits, key=lambda b: int(values[b], 0) ^ base))}"
        return f"{'signed' if values[bits[-1]][0] == '-' else 'decimal'} {spell_bits(bits)}"

    def modifiers(self) -> list[tuple[str, str]]:
        names = {name for text in self.flips.values() for name in text.modifiers}
        if self.family.name == "smem":
            # Its offset is an operand or a modifier, depending on whether a register is added.
            names.discard("offset")
        controls = {name: bits for name in names if (bits := self.bits_of(name))}

        def order(first: str, second: str) -> int:
            shown = self.bits
            for name in first, second:
                shown ^= 0 if name in self.text.modifiers else 1 << controls[name][0]
            both = self.read(shown)
            assert both, (self.text.mnemonic, first, second)
            return list(both.modifiers).index(first) - list(both.modifiers).index(second)

        ordered = sorted(sorted(controls), key=cmp_to_key(order))
        return [(name, self.modifier(name, controls[name])) for name in ordered]

    def row(self, code: int) -> Row:
        operands = self.operands()
        unset = sum(s.mask for s in self.family.slots if any(o.name == s.name for o in operands))
        for operand in operands:
            # An optional register is left out until the encoder is given one.
            if isinstance(operand, Operand) and operand.notes.get("widths", "").startswith("0"):
                unset |= 1 << int(operand.notes["widths"].partition("@")[2].split(",")[0])
        bits = self.bits & ~unset
        if not self.family.has_defaults:
            bits = self.family.identity | code << self.family.opcode_low
        implicit = self.implicit(operands)
        return Row(
            self.family, code, self.text.mnemonic, bits, operands, implicit, self.modifiers()
        )
