"""Picture order in H.264 and HEVC, from parameter sets and the start of the first slice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .bitstream import Inspector, Picture, Unplannable, annex_b, unit_at

_SLICE_HEADER = 20  # bytes, enough to reach the picture order count
_PARAMETER_SET = 1024


class Bits:
    """Reads a NAL unit's fields. Reading past the end raises ValueError."""

    __slots__ = ("_left", "_value")

    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\x03", b"\0\0")
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        field = self._value >> self._left
        self._value -= field << self._left
        return field

    def golomb(self) -> int:
        return self.take(2 * (self._left - self._value.bit_length()) + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()


class Sequence(NamedTuple):
    """`order_bits` is 0 where slices carry no order count."""

    planes_apart: bool
    order_bits: int
    number_bits: int = 0
    may_have_fields: bool = False


class H26x(Inspector):
    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._sequences: dict[int, Sequence] = {}
        self._pictures: dict[int, tuple[int, ...]] = {}
        self._length_bytes = 0
        self._period = self._anchor = 0
        self._configure(extradata)

    def reconfigure(self, extradata: bytes) -> None:
        super().reconfigure(extradata)
        self._configure(extradata)
        self.configures = True

    def inspect(self, packet: memoryview) -> Picture | None:
        start = None
        for start, end in self._units(packet):
            kind = self._kind(packet[start])
            if kind == "slice":
                return self._slice(bytes(packet[start : start + _SLICE_HEADER]))
            if kind:
                unit = bytes(packet[start:end]) if end else unit_at(packet, start)
                self.note_settings(unit, whole=kind == "sequence")
                self._parameters(unit)
        if start is None:
            raise Unplannable
        return None

    def _configure(self, extradata: bytes) -> None:
        if extradata[:1] == b"\x01":
            units = list(self._record(extradata))
        else:
            view = memoryview(extradata)
            units = [unit_at(view, start) for start in annex_b(view)]
        for unit in filter(None, units):
            self._parameters(unit)

    def _units(self, packet: memoryview) -> Iterator[tuple[int, int | None]]:
        if not self._length_bytes:
            yield from ((start, None) for start in annex_b(packet))
            return
        end = 0
        while (start := end + self._length_bytes) < len(packet):
            end = start + int.from_bytes(packet[end:start])
            if not start < end <= len(packet):
                raise Unplannable
            yield start, end

    def _parameters(self, unit: bytes) -> None:
        kind = self._kind(unit[0])
        if kind == "sequence":
            self._sequence(Bits(unit[:_PARAMETER_SET]))
        elif kind == "picture":
            self._picture(Bits(unit[:_SLICE_HEADER]))

    def _order(self, low: int, bits: int, *, anchors: bool) -> int:
        """The whole count that is nearest to the last anchor's and ends in these low bits."""
        half = 1 << bits - 1
        count = self._anchor + (low - self._anchor + half) % (2 * half) - half
        if anchors:
            self._anchor = count
        return (self._period << 40) + count

    def _restart(self) -> None:
        self._period, self._anchor = self._period + 1, 0

    def _kind(self, first_byte: int) -> str | None:
        raise NotImplementedError

    def _record(self, record: bytes) -> Iterator[bytes]:
        raise NotImplementedError

    def _sequence(self, bits: Bits) -> None:
        raise NotImplementedError

    def _picture(self, bits: Bits) -> None:
        raise NotImplementedError

    def _slice(self, unit: bytes) -> Picture | None:
        raise NotImplementedError


def _sized_units(record: bytes, position: int, count: int) -> tuple[list[bytes], int]:
    units = []
    for _ in range(count):
        end = position + 2 + (record[position] << 8 | record[position + 1])
        units.append(record[position + 2 : end])
        position = end
    return units, position


def _bit_count(bits: Bits) -> int:
    count = bits.golomb() + 4
    if count > 16:
        raise Unplannable
    return count


class H264(H26x):
    _KINDS = {1: "slice", 2: "slice", 5: "slice", 7: "sequence", 8: "picture"}  # noqa: RUF012
    _HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)

    def _kind(self, first_byte: int) -> str | None:
        return self._KINDS.get(first_byte & 0x1F)

    def _record(self, record: bytes) -> Iterator[bytes]:
        self._length_bytes = (record[4] & 3) + 1
        sequences, position = _sized_units(record, 6, record[5] & 0x1F)
        yield from sequences
        yield from _sized_units(record, position + 1, record[position])[0]

    def _sequence(self, bits: Bits) -> None:
        profile = bits.take(32) >> 16 & 0xFF
        name = bits.golomb()
        planes_apart = False
        if profile in self._HIGH_PROFILES:
            full_chroma = bits.golomb() == 3
            planes_apart = full_chroma and bool(bits.take(1))
            bits.skip_golombs(2)
            if bits.take(2) & 1:
                for matrix in range(12 if full_chroma else 8):
                    if bits.take(1):
                        self._skip_matrix(bits, 16 if matrix < 6 else 64)
        number_bits = _bit_count(bits)
        order_type = bits.golomb()
        order_bits = _bit_count(bits) if order_type == 0 else 0
        if order_type == 1:
            bits.take(1)
            bits.skip_golombs(2)
            bits.skip_golombs(bits.golomb())
        bits.golomb()
        bits.take(1)
        width, height, fields = bits.golomb() + 1, bits.golomb() + 1, not bits.take(1)
        self.size = (height * (32 if fields else 16), width * 16)
        self._sequences[name] = Sequence(planes_apart, order_bits, number_bits, fields)

    @staticmethod
    def _skip_matrix(bits: Bits, length: int) -> None:
        scale = 8
        for _ in range(length):
            code = bits.golomb()
            scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
            if scale == 0:
                return

    def _picture(self, bits: Bits) -> None:
        bits.take(8)
        name = bits.golomb()
        self._pictures[name] = (bits.golomb(),)

    def _slice(self, unit: bytes) -> Picture | None:
        bits = Bits(unit[1:])
        first_block, slice_type = bits.golomb(), bits.golomb()
        sequence = self._sequences[self._pictures[bits.golomb()][0]]
        bits.take(2 * sequence.planes_apart + sequence.number_bits)
        # A field may or may not share its packet with the other half of the frame.
        if first_block or (sequence.may_have_fields and bits.take(1)):
            raise Unplannable
        self.stands_alone = unit[0] & 0x1F == 5
        if self.stands_alone:
            bits.golomb()
            self._restart()
        if sequence.order_bits:
            low = bits.take(sequence.order_bits)
            return Picture(self._order(low, sequence.order_bits, anchors=bool(unit[0] & 0x60)))
        if slice_type % 5 == 1:
            raise Unplannable
        self._anchor += 1
        return Picture((self._period << 40) + self._anchor)


class Hevc(H26x):
    _RASL, _BLA, _IDR, _CRA = (8, 9), (16, 17, 18), (19, 20), 21

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._spliced = False

    def _kind(self, first_byte: int) -> str | None:
        kind = first_byte >> 1 & 0x3F
        return "slice" if kind <= self._CRA else {33: "sequence", 34: "picture"}.get(kind)

    def _record(self, record: bytes) -> Iterator[bytes]:
        self._length_bytes = (record[21] & 3) + 1
        position = 23
        for _ in range(record[22]):
            count = int.from_bytes(record[position + 1 : position + 3])
            units, position = _sized_units(record, position + 3, count)
            yield from units

    def _sequence(self, bits: Bits) -> None:
        if bits.take(16) >> 3 & 0x3F:  # the second eye of a spatial video
            return
        more_layers = bits.take(8) >> 1 & 7
        bits.take(96)
        present = [bits.take(2) for _ in range(8 if more_layers else 0)][:more_layers]
        bits.take(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in present))
        name = bits.golomb()
        planes_apart = bits.golomb() == 3 and bool(bits.take(1))
        width, height = bits.golomb(), bits.golomb()
        self.size = (height, width)
        bits.skip_golombs(4 * bits.take(1) + 2)
        self._sequences[name] = Sequence(planes_apart, _bit_count(bits))

    def _picture(self, bits: Bits) -> None:
        if not bits.take(16) >> 3 & 0x3F:
            name = bits.golomb()
            self._pictures[name] = (bits.golomb(), bits.take(2) & 1, bits.take(3))

    def _slice(self, unit: bytes) -> Picture | None:
        kind, layer = unit[0] >> 1 & 0x3F, (unit[1] & 7) - 1
        bits = Bits(unit[2:])
        if not bits.take(1):
            raise Unplannable
        self.stands_alone = kind >= self._BLA[0]
        if self.stands_alone:
            bits.take(1)
            self._spliced = kind in self._BLA
            if kind != self._CRA:
                self._restart()
        name, may_hide, extra_bits = self._pictures[bits.golomb()]
        sequence = self._sequences[name]
        bits.take(extra_bits)
        bits.golomb()
        hidden = may_hide and not bits.take(1)
        bits.take(2 * sequence.planes_apart)
        low = 0 if kind in self._IDR else bits.take(sequence.order_bits)
        anchors = layer == 0 and (kind >= self._BLA[0] or kind in (1, 3, 5))
        order = self._order(low, sequence.order_bits, anchors=anchors)
        return None if hidden or (self._spliced and kind in self._RASL) else Picture(order, layer)
