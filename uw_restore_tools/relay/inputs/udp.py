"""A camera that sends RTP to a port of ours."""

import errno
import socket
import threading
import time
from collections.abc import Callable, Iterator

from uw_restore_core.errors import RestoreError
from uw_restore_tools.relay.address import UdpAddress
from uw_restore_tools.relay.inputs.base import RECEIVE_BUFFER, RETRY_SECONDS, Input
from uw_restore_tools.relay.packet import Packet
from uw_restore_tools.relay.rtp.receiver import Receiver

_POLL_SECONDS = 0.05


class UdpInput(Input):
    def __init__(self, address: UdpAddress) -> None:
        super().__init__(str(address))
        self._address = address
        self._socket = self._bind()

    def read(self, stopping: threading.Event, keep: Callable[[Packet], None]) -> Iterator[Packet]:
        while self._socket is None:
            if stopping.wait(RETRY_SECONDS):
                return
            self._socket = self._bind()
        receiver = Receiver()
        with self._socket:
            while not stopping.is_set():
                try:
                    data, sender = self._socket.recvfrom(2**16)
                    packets = receiver.feed(data, time.monotonic(), sender[0])
                except TimeoutError:
                    packets = receiver.release(time.monotonic())
                for packet in packets:
                    yield packet
                    keep(packet)
                self.problem, self.lost_packets = receiver.problem(time.monotonic()), receiver.lost

    def _bind(self) -> socket.socket | None:
        listener = self._address.new_socket()
        try:
            listener.bind(self._address.pair)
        except OSError as error:
            listener.close()
            if error.errno == errno.EADDRNOTAVAIL:  # A tether's address exists only while it is plugged in.
                self.problem = f"{self._address.host} is not this computer's address; plug in the tether, or check IN."
                return None
            raise RestoreError(
                f"Cannot listen on {self._address} ({error.strerror}). If the pilot's program has that port, "
                "send the camera to another."
            ) from None
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
        listener.settimeout(_POLL_SECONDS)
        return listener
