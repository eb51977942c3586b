"""The relay's parts alone: RTP, the clock, addresses, the encoder and the benchmark's verdict."""

import errno
import random
import runpy
import socket
import threading
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest

from uw_restore_core.live import encoding as encoder
from uw_restore_core.media import nal_units
from uw_restore_core.media.video_codec import H264, VideoDecoder
from uw_restore_tools.relay.address import UdpAddress
from uw_restore_tools.relay.inputs.udp import UdpInput
from uw_restore_tools.relay.rtp.datagrams import Packetiser
from uw_restore_tools.relay.rtp.payloads import annex_b, h264_payloads
from uw_restore_tools.relay.rtp.receiver import Receiver
from uw_restore_tools.relay.source import Timeline

SEEDS = pytest.mark.parametrize("seed", range(10))


def stream(dice, count=20):
    """Frames of NAL units around the fragment size, and their datagrams, whose numbering wraps round."""
    rtp = Packetiser()
    rtp._number = 2**16 - 10
    sizes = [2, 50, 1199, 1200, 1201, 2400, 2401, 9000]
    frames = [
        nal_units.join([b"\x41" + bytes([number + 2]) * dice.choice(sizes) for _ in range(dice.randint(1, 3))])
        for number in range(count)
    ]
    return frames, [datagram for number, frame in enumerate(frames) for datagram in rtp.datagrams(frame, number / 30)]


def receive(rtp, datagrams, now=1.0):
    return [unit for datagram in datagrams for unit in rtp.feed(datagram, now)]


@SEEDS
def test_frames_survive_reordering_and_repeats_and_are_never_held_back(seed):
    dice, rtp = random.Random(seed), Receiver()
    frames, datagrams = stream(dice)
    later = [(number + dice.uniform(0, 4), each) for number, each in enumerate(datagrams[1:]) for _ in range(2)]
    units = receive(rtp, [datagrams[0], *(each for _, each in sorted(later))])
    assert [unit.data for unit in units] == frames and max(map(len, datagrams)) < 1280
    assert [round(30 * unit.seconds) for unit in units] == list(range(20))
    assert rtp.lost == 0 and not any(unit.after_loss for unit in units)


@pytest.mark.parametrize("size", [*range(1195, 1206), *range(2394, 2404)])
def test_no_fragment_is_both_the_first_and_the_last(size):
    unit = b"\x65" + b"\x07" * (size - 1)
    payloads = list(h264_payloads(unit))
    places = [each[1] & 0xC0 for each in payloads if each[0] & 31 == 28]
    assert places in ([], [0x80, 0x40], [0x80, 0, 0x40]) and max(map(len, payloads)) <= 1200
    assert annex_b(payloads, H264) == nal_units.join([unit])


@SEEDS
def test_a_lost_datagram_is_counted_and_harms_only_its_own_frame(seed):
    dice, rtp = random.Random(seed), Receiver()
    frames, datagrams = stream(dice)
    del datagrams[dice.randrange(1, len(datagrams) // 2)]
    units = [*receive(rtp, datagrams), *rtp.release(2.0)]
    assert rtp.lost == 1 and sum(unit.after_loss for unit in units) == 1
    assert len(set(frames) - {unit.data for unit in units}) == 1


@SEEDS
def test_garbled_datagrams_leave_the_next_stream_whole(seed):
    dice, rtp = random.Random(seed), Receiver()
    for datagram in map(bytearray, stream(dice)[1] * 5):
        datagram[dice.randrange(14)] = dice.randrange(256)
        receive(rtp, [bytes(datagram[: dice.choice([0, 5, 12, 13, 14, 16, 2000])])])
    frames, datagrams = stream(dice)
    assert [unit.data for unit in receive(rtp, datagrams, now=2.0)] == frames


def test_the_timeline_keeps_the_cameras_spacing_and_never_jumps():
    timeline = Timeline()
    arrivals = [(7.0, 100.0), (7.1, 100.13), (7.2, 100.2), (0.0, 103.0), (0.1, 103.08), (900.0, 103.2), (None, 103.3)]
    assert [timeline(*each) for each in arrivals] == pytest.approx([100, 100.1, 100.2, 103, 103.1, 103.2, 103.3])


@pytest.mark.parametrize("text", [" udp://127.0.0.1:7/ ", "UDP://localhost:7", "udp://@127.0.0.1:7", "udp://0.0.0.0:7"])
def test_a_destination_as_users_type_it(text):
    assert UdpAddress.parse(text).as_destination().pair == ("127.0.0.1", 7)


def test_listening_everywhere_hears_this_computer_and_no_other():
    everywhere, here = (UdpAddress.parse(f"udp://{host}:7") for host in ("0.0.0.0", "127.0.0.1"))
    assert everywhere.hears(here) and not everywhere.hears(UdpAddress(here.host, 8))
    with mock.patch.object(socket.socket, "bind", side_effect=OSError(errno.EADDRNOTAVAIL, "")):
        assert not everywhere.hears(here)


def test_the_tethers_address_is_waited_for(deck):
    stopping, sender, port = threading.Event(), deck.socket(), deck.rig.free_port()
    with mock.patch.object(socket.socket, "bind", side_effect=OSError(errno.EADDRNOTAVAIL, "")):
        source = UdpInput(UdpAddress.parse(f"udp://{deck.rig.HOST}:{port}"))
    assert "plug in the tether" in source.problem
    arrivals, datagrams = [], iter(stream(random.Random(0), 200)[1] * 10)
    deck.background(lambda: arrivals.extend(source.read(stopping, lambda _: None)), stopping)
    deck.wait(lambda: arrivals and not source.problem, lambda: sender.sendto(next(datagrams), (deck.rig.HOST, port)))


@pytest.mark.parametrize("rate", [10, 30, 60])
def test_the_bit_rate_holds_at_any_frame_rate_and_no_frame_is_held_back(rate):
    live, dice = encoder.LiveEncoder(500_000, hardware=False), np.random.default_rng(0)
    packets = []
    for number in range(30 + 3 * rate):
        (packet,) = live.encode(dice.integers(90, 160, (91, 161, 3), np.uint8), number / rate)
        packets.append(packet)
    last_seconds = packets[-2 * rate :]
    assert 8 * sum(len(packet.data) for packet in last_seconds) / 2 == pytest.approx(500_000, rel=0.15)
    keys = [packet for packet in last_seconds if packet.key]
    assert len(keys) == 2 and VideoDecoder(H264).decode(keys[0].data, None)[0].picture.width == 160


def test_hardware_is_used_where_it_opens_and_its_loss_is_reported(monkeypatch):
    def open_encoder(name, width, *rest):
        if name != encoder.SOFTWARE and (name != working or width == 64):
            raise av.error.PermissionError(errno.EPERM, "No device")
        return real(name, width, *rest) if name == encoder.SOFTWARE else mock.Mock()

    real, working = encoder.open_encoder, "h264_qsv"
    monkeypatch.setattr(encoder, "open_encoder", open_encoder)
    monkeypatch.setattr(av, "codecs_available", {"h264_nvenc", "h264_qsv"})
    monkeypatch.setattr(encoder, "logger", mock.Mock())
    live = encoder.LiveEncoder(10**6, hardware=True)
    assert live.name == "h264_qsv" and not encoder.logger.warning.called
    assert live.encode(np.zeros((48, 64, 3), np.uint8), 0.0)[0].key and live.name == encoder.SOFTWARE
    working = None
    assert encoder.LiveEncoder(10**6, hardware=True).name == encoder.SOFTWARE
    assert encoder.logger.warning.call_count == 2


def test_parameter_sets_that_an_encoder_gives_once_go_with_every_key_frame(monkeypatch):
    def open_encoder(*arguments):
        context, sent = real(*arguments), []

        def encode(picture):
            (packet,) = context.encode(picture)
            units = nal_units.split(bytes(packet))
            sets, rest = ([unit for unit in units if (unit[0] & 31 in (7, 8)) == kind] for kind in (True, False))
            sent.append(picture)
            return [av.Packet(nal_units.join(each)) for each in ([sets, rest] if len(sent) == 1 else [rest])]

        return mock.Mock(width=context.width, height=context.height, encode=encode)

    real = encoder.open_encoder
    monkeypatch.setattr(encoder, "open_encoder", open_encoder)
    live = encoder.LiveEncoder(10**6, hardware=False)
    packets = [each for number in range(61) for each in live.encode(np.zeros((48, 64, 3), np.uint8), number / 30)]
    assert len(packets) == 61
    assert [len(VideoDecoder(H264).decode(each.data, None)) for each in packets if each.key] == [1, 1, 1]


def test_the_benchmark_can_fail(monkeypatch):
    folder = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(folder)
    benchmark = runpy.run_path(str(folder / "relay_latency.py"))
    shown = [(1.25, 0), (1.5, 0), (2.5, None), (3.5, 0)]
    assert benchmark["delays"](shown, {0: 1.0, 1: 2.0, 2: 3.0}, loop=2) == [250, 500]
    good = {"shown_fps": 30, "delay_median_ms": 20, "memory_growth_mb": 1}
    bad = {"shown_fps": 29, "delay_median_ms": 50, "memory_growth_mb": 30, "added_delay_ms": 6, "unrestored_reports": 1}
    assert [benchmark["find_misses"](good | {name: bad[name]}) for name in bad] == [[name] for name in bad]
    assert not benchmark["find_misses"](good)
