"""Large inputs that are cheap to make, such as small files that claim 16000x16000 frames."""

import struct
import zlib

import av

from support.videos import jpeg, numbered, numbered_video, png, remux

SIDE = 16000


def _golomb(value):
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def _h264():
    """An elementary stream whose sequence header is replaced."""
    data = numbered_video(3, format="h264", profile="baseline")
    blocks = _golomb(SIDE // 16 - 1)
    bits = "".join(map(_golomb, (0, 0, 2, 3))) + "0" + blocks + blocks + "11001"
    header = b"\x67\x42\xc0\x3e" + int(bits.ljust(64, "0"), 2).to_bytes(8).rstrip(b"\0")
    return b"\0\0\0\x01" + header + data[data.index(b"\0\0\0\x01\x68") :]


def _in_container(stream, format):
    def stamp(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = round(number / 10 / packet.time_base)
        return packets

    return remux(stream, format, stamp, size=(128, 192))


def _vp9(key):
    """The container says 192x128, and so does every keyframe before this one."""
    data = bytearray(numbered_video(6, codec="libvpx-vp9", format="webm", g=3))
    at = -1
    for _ in range(key + 1):
        at = data.index(b"\x49\x83\x42", at + 1)
    fields = int.from_bytes(data[at + 3 : at + 8]) & ~(0xFFFFFFFF << 4)
    data[at + 3 : at + 8] = (fields | (SIDE - 1) << 20 | (SIDE - 1) << 4).to_bytes(5)
    return bytes(data)


def _resized(data, at, form):
    return data[:at] + struct.pack(form, SIDE, SIDE) + data[at + struct.calcsize(form) :]


def _png():
    data = _resized(png(numbered(0)), 16, ">II")
    return data[:29] + zlib.crc32(data[12:29]).to_bytes(4) + data[33:]


def huge_files():
    h264, small = _h264(), numbered_video(3, format="h264", profile="baseline")
    still = jpeg(numbered(0))
    big_still = _resized(still, still.index(b"\xff\xc0") + 5, ">HH")
    mjpeg = numbered_video(3, codec="mjpeg", format="avi", pix_fmt="yuvj420p")
    vp8 = numbered_video(3, codec="libvpx", format="webm")
    mpeg2 = numbered_video(3, codec="mpeg2video", format="mpegts")
    formats = ("mp4", "matroska", "mpegts", "flv", "avi")

    def end_with_the_big_still(packets):
        last = av.Packet(big_still + bytes(2**21))  # a shorter one is refused as cut
        last.pts = last.dts = 3
        last.time_base = packets[0].time_base
        return [*packets, last]

    return {
        "h264": h264,
        **{f"h264 in {format}": _in_container(h264, format) for format in formats},
        **{f"h264 later in {f}": _in_container(small + h264, f) for f in ("mp4", "mpegts")},
        "vp9": _vp9(0),
        "vp9 later": _vp9(1),
        "vp8": _resized(vp8, vp8.index(b"\x9d\x01\x2a") + 3, "<HH"),
        "mpeg2": _huge_mpeg2(mpeg2),
        "mjpeg later": remux(mjpeg, "avi", end_with_the_big_still),
        "gif": _resized(numbered_video(3, codec="gif", format="gif", pix_fmt="rgb8"), 6, "<HH"),
        "png": _png(),
        "jpeg": big_still,
        "jpeg later": still + big_still,
    }


def _huge_mpeg2(data):
    """The low 12 bits of each side are in the sequence header, and two more in its extension."""
    data = bytearray(data)
    at = data.index(b"\0\0\x01\xb3") + 4
    data[at : at + 3] = ((SIDE & 0xFFF) * 0x1001).to_bytes(3)
    at = data.index(b"\0\0\x01\xb5", at) + 5
    data[at] |= 0x01
    data[at + 1] |= 0xE0
    return bytes(data)


def padded(video, size):
    """An MP4 file that is `size` bytes long, and takes no longer to decode."""
    padding = size - len(video)
    return video + padding.to_bytes(4, "big") + b"free" + bytes(padding - 8)
