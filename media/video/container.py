"""Opening a body with FFmpeg safely, and listing its packets without decoding them."""

from __future__ import annotations

from array import array
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import islice
from typing import TypeAlias, cast

import av
from av.codec.context import Flags
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from ...wire import InputError
from .. import signatures
from ..body import Body
from ..reader import Budget
from .aperture import find_aperture
from .bitstream import Av1, CorruptPacket, Inspector, Mpeg2, Mpeg4, Unplannable, Vp8, Vp9
from .h26x import H264, Hevc
from .plan import Record
from .structure import find_break, is_a_join, transport_end

_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,apng,ivf,obu,nut,mxf,dv,dhav,yuv4mpegpipe,"
    "h264,hevc,mpegvideo,m4v,hxvs,wav,mp3,aac,flac,aiff"
)
_OPEN_OPTIONS = {
    # A playlist in a body would otherwise make FFmpeg read local files and URLs.
    "protocol_whitelist": "none",
    "format_whitelist": _FORMATS,
    # Opening otherwise decodes several frames, of any size, before a limit can be checked.
    "codec_whitelist": "none",
    # PyAV turns on invented timestamps, which cannot be told from real ones.
    "fflags": "-genpts",
}
_INSPECTORS: dict[str, type[Inspector]] = {
    "h264": H264, "hevc": Hevc, "mpeg1video": Mpeg2, "mpeg2video": Mpeg2, "mpeg4": Mpeg4,
    "vp8": Vp8, "vp9": Vp9, "av1": Av1, "gif": Inspector, "ffv1": Inspector, "png": Inspector,
    "flv1": Inspector, "h263": Inspector, "msmpeg4v2": Inspector, "msmpeg4v3": Inspector,
}  # fmt: skip
_BITSTREAM_ERRORS = (Unplannable, LookupError, ValueError)
# A stream up to this size is kept after the scan. A larger one is demuxed a second time.
KEPT_BYTES = 16 * 2**20
_PACKET_OVERHEAD = 500
_FEW_STILLS = 10
_LONG = 20_000  # packets, after which a video's length is checked before more are listed
_PADDING = 64  # the most by which an encoder rounds a side up
_NO_TIMESTAMPS = cast(int, av.format.Flags.no_timestamps.value)

Packet: TypeAlias = "av.Packet[VideoStream]"
Numbered = tuple[int, Packet]


def open_container(body: Body) -> InputContainer:
    try:
        return av.open(
            body.cursor(),
            "r",
            container_options=_OPEN_OPTIONS,
            metadata_errors="ignore",
            buffer_size=2**17,
        )
    except (av.FFmpegError, OverflowError):
        raise unreadable(body, "its header or index is missing or corrupt") from None


def unreadable(body: Body, reason: str, code: str = "damaged") -> InputError:
    head = body.read(0, signatures.HEAD)
    if signatures.kind_of(head) is None:
        return signatures.unsupported(head)
    advice = "send a file with pictures" if code == "no_frames" else "send the whole file again"
    return InputError(code, f"no frame of the file can be read: {reason}; {advice}")


def has_side_alpha(stream: VideoStream) -> bool:
    """Whether transparency is stored beside the pictures, as WebM does it."""
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    is_vpx = stream.codec_context.codec.canonical_name in ("vp8", "vp9")
    return is_vpx and tags.get("alpha_mode") == "1"


def video_streams(container: InputContainer) -> list[VideoStream]:
    """The streams that could be the video, the likeliest first. Cover art is not among them.

    Their decoders are set to crop exactly.
    """

    def merit(stream: VideoStream) -> tuple[int, bool]:
        context = stream.codec_context
        area = context.width * context.height if context else -1
        return area, bool(stream.disposition & Disposition.default)

    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    for stream in moving:
        if stream.codec_context:
            crop_exactly(stream.codec_context)
    return sorted(moving, key=merit, reverse=True)


def crop_exactly(context: VideoCodecContext) -> None:
    """FFmpeg otherwise keeps columns that a header crops from the left, to keep rows aligned."""
    context.flags |= Flags.unaligned


def scan(body: Body, budget: Budget) -> Track:
    """The stream that is the body's video."""
    with open_container(body) as container:
        streams = video_streams(container)
        if not streams:
            if not container.streams:
                raise unreadable(body, "it has no streams")
            raise unreadable(body, "it has no video stream", "no_frames")
        others = [stream.index for stream in streams[1:8] if stream.codec_context]
        track = Track(body, streams[0], budget)
    for other in others:
        if not _may_be_stills(track):
            break
        # The largest stream may be a poster, or the full-size shots of a motion photo.
        with _open_stream(body, other) as stream:
            following = Track(body, stream, budget)
        count = len(track.records)
        if len(following.records) > (2 * count if count > 1 else count):
            track = following
    if not track.records:
        raise unreadable(body, "it ends before its first picture")
    return track


@contextmanager
def _open_stream(body: Body, index: int) -> Iterator[VideoStream]:
    with open_container(body) as container:
        yield cast(VideoStream, container.streams[index])


def _may_be_stills(track: Track) -> bool:
    """Whether a stream has only a few pictures, or only keyframes that are far apart."""
    records = track.records
    if len(records) <= _FEW_STILLS:
        return True
    seconds = ((records[-1].pts or 0) - (records[0].pts or 0)) * track.time_base
    return len(records) <= 2 * seconds and all(record.key for record in records)


class Track:
    """One video stream of a body, with a record of each packet.

    Attributes:
        plannable: Whether the records tell which frames the stream gives.
        open_ended: Whether nothing in the container shows the last packet to be whole.
        kept: The packets themselves, if they are small enough to keep.
    """

    def __init__(self, body: Body, stream: VideoStream, budget: Budget) -> None:
        context, form = stream.codec_context, stream.container.format
        if context is None or not stream.time_base:
            message = "the video's codec has no decoder here; convert it to H.264"
            raise InputError("unsupported", message)
        budget.limits.check_frame(context.height, context.width)
        self.body, self.budget, self._index = body, budget, stream.index
        self.container, self.timed = form.name.split(",")[0], not form.flags & _NO_TIMESTAMPS
        self.codec, self.extradata = context.codec.canonical_name, context.extradata
        self.time_base, self.rate = stream.time_base, stream.guessed_rate
        self.aspect = stream.sample_aspect_ratio
        self.aperture = find_aperture(body, self.container, stream)
        self.records: list[Record] = []
        self.cut_short = self.lost_data = self.open_ended = False
        self._scan(stream)

    def open(self) -> AbstractContextManager[VideoStream]:
        """The stream anew, in a container of its own."""
        return _open_stream(self.body, self._index)

    def packets(self, first: int = 0, last: int | None = None) -> Generator[Numbered, None, None]:
        """These packets with their numbers. Demuxing from the start is exact, and seeking not."""
        end = len(self.records) if last is None else min(last + 1, len(self.records))
        if self.kept is not None:
            yield from enumerate(self.kept[first:end], first)
            return
        with self.open() as stream, closing(self._demux(stream)) as packets:
            yield from islice(enumerate(packets), first, end)

    def _demux(self, stream: VideoStream) -> Generator[Packet, None, None]:
        container = cast(InputContainer, stream.container)
        for other in container.streams:
            if other.index != stream.index:
                other.discard = Discard.all
        try:
            for packet in container.demux(stream):
                if packet.size:
                    yield packet
        except (av.FFmpegError, OverflowError, IndexError):
            self.cut_short = True

    def _scan(self, stream: VideoStream) -> None:
        limits, records = self.budget.limits, self.records
        inspector = _inspector(stream.codec_context)
        intra_only = stream.codec_context.codec.intra_only
        kept, held = list[Packet](), 0
        corrupt, unplannable_from = [], None if inspector else 0
        positions, keyed = array("q"), False
        for number, packet in enumerate(self._demux(stream)):
            if number % 256 == 0:
                self.budget.deadline.check()
            if self.body.in_memory and number == min(_LONG, limits.video_frames):
                self._check_length()
            key = packet.is_keyframe or intra_only
            record = Record(packet.pts, packet.dts, packet.duration, packet.size, key)
            record.hidden = packet.is_discard
            records.append(record)
            positions.append(packet.pos or (positions[-1] if positions else 0))
            keyed |= key
            if packet.is_corrupt:
                corrupt.append(number)
            if inspector and unplannable_from is None:
                try:
                    _inspect(inspector, packet, record)
                except _BITSTREAM_ERRORS as error:
                    # What comes before the first keyframe is never decoded, so it need not parse.
                    if keyed:
                        unplannable_from = number
                        self.lost_data |= isinstance(error, CorruptPacket)
                # An index may leave out the first keyframe, which the picture itself then tells.
                if not keyed and record.picture and inspector.stands_alone:
                    key = keyed = record.key = record.entry = True
                # The decoder makes its tables for a size before it looks at max_pixels.
                height, width = inspector.size
                if key and max(height - _PADDING, 0) * (width - _PADDING) > limits.frame_pixels:
                    limits.check_frame(height, width)
            held += packet.size + _PACKET_OVERHEAD
            if held <= KEPT_BYTES:
                kept.append(packet)

        self._find_damage(stream, corrupt, positions)
        if self.codec == "mpeg1video":
            _drop_invented_stamps(records)
        self.plannable = unplannable_from is None or unplannable_from >= len(records)
        self.kept = kept[: len(records)] if held <= KEPT_BYTES else None

    def _check_length(self) -> None:
        """Count a long video's packets, which costs a small part of what listing them does."""
        limits = self.budget.limits
        with self.open() as stream, closing(self._demux(stream)) as packets:
            limits.check_video_frames(len(stream.index_entries))
            limits.check_video_frames(sum(1 for _ in islice(packets, limits.video_frames + 1)))

    def _find_damage(self, stream: VideoStream, corrupt: list[int], positions: array[int]) -> None:
        """`corrupt` holds the packets that FFmpeg marked, and `positions` says where each lies."""
        body, records = self.body, self.records
        position = positions[-1] if positions else 0
        half_a_picture = len(records) - 1 in corrupt
        if self.container == "mpegts":
            cut, ended = transport_end(body, position, stream.id)
            half_a_picture |= cut and not ended
            self.cut_short |= cut
            self.open_ended = not (cut or ended)
        elif self.container == "mov" and len(entries := stream.index_entries):
            self.cut_short |= entries[-1].pos + entries[-1].size > body.size
        # Sound and subtitles have elements too, but a body of nothing else must not hold us up.
        if found := find_break(body, self.container, 100_000 + 50 * len(records)):
            holds_last = bool(records) and found.position < position + records[-1].size
            half_a_picture |= self.container == "gif" and found.overruns and holds_last
            if found.overruns:
                self.cut_short = True
            else:
                self.lost_data = True
        self.cut_short |= half_a_picture
        if half_a_picture and len(records) > 1:
            records.pop()

        def joins(number: int) -> bool:
            """Joining transport streams breaks their counters too, but just before a keyframe."""
            if not any(later.key for later in records[number + 1 : number + 4]):
                return False
            end = positions[number + 4] if number + 4 < len(positions) else body.size
            return self.container == "mpegts" and is_a_join(body, positions[number], end, stream.id)

        self.lost_data |= not all(joins(number) for number in corrupt if number < len(records))


def _inspector(context: VideoCodecContext) -> Inspector | None:
    codec = context.codec
    kind = _INSPECTORS.get(codec.canonical_name, Inspector if codec.intra_only else None)
    try:
        return kind(context.extradata or b"") if kind else None
    except _BITSTREAM_ERRORS:
        return None


def stands_alone(context: VideoCodecContext, packet: Packet) -> bool:
    """Whether a packet's picture is sure to need no earlier one. Not all keyframes are so."""
    inspector = _inspector(context)
    with suppress(*_BITSTREAM_ERRORS):
        return bool(inspector and inspector.inspect(memoryview(packet)) and inspector.stands_alone)
    return False


def _inspect(inspector: Inspector, packet: Packet, record: Record) -> None:
    inspector.configures = False
    if record.key and packet.has_sidedata("new_extradata"):
        inspector.reconfigure(bytes(packet.get_sidedata("new_extradata")))
    record.picture = inspector.inspect(memoryview(packet))
    record.entry = record.key and (inspector.configures or not inspector.reconfigured)
    record.header_version = inspector.header_version


def _drop_invented_stamps(records: list[Record]) -> None:
    """FFmpeg fills in MPEG-1's missing stamps as if I- and P-pictures were shown at once."""
    anchors = [r for r in records if r.picture and r.picture.order % 2 and r.pts is not None]
    if any(record.dts is not None and record.pts != record.dts for record in anchors):
        for record in anchors:
            record.pts = None if record.pts == record.dts else record.pts
