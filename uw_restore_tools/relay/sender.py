"""The relay's RTP output."""

import socket
from contextlib import suppress

from uw_restore_tools.relay.address import UdpAddress
from uw_restore_tools.relay.rtp.datagrams import Packetiser


class Sender:
    """Sends whether or not anybody is watching, and outlives a pulled cable.

    Attributes:
        problem: Why the last frame could not be sent, if it could not.
    """

    def __init__(self, destination: UdpAddress) -> None:
        self.problem = ""
        self._destination, self._rtp = destination, Packetiser()
        self._socket: socket.socket | None = None

    def send(self, frame: bytes, seconds: float) -> None:
        try:
            if self._socket is None:
                self._socket = self._destination.new_socket()
                self._socket.settimeout(0.1)
                self._socket.connect(self._destination.pair)  # Unconnected, it would listen on every address.
            for datagram in self._rtp.datagrams(frame, seconds):
                try:
                    self._socket.send(datagram)
                except ConnectionError:  # An earlier datagram found no viewer, and this one was not sent.
                    with suppress(ConnectionError):
                        self._socket.send(datagram)
            self.problem = ""
        except OSError as error:
            self.problem = f"Cannot send to {self._destination} ({error.strerror or error}); check the network."
            self.close()

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None
