"""Cuts large tensor data out of a binary model before protobuf parses it, which would copy every weight."""

from __future__ import annotations

import os

from onnxproof.model import limits
from onnxproof.model.storage import Span, StoredFile, check_parsed_size

TICKET_BYTES = 16
_WORTH_CUTTING = 4096
_WINDOW_BYTES = 1 << 14
_LONGEST_VARINT = 10

# The fields, by number, that lead from a model to raw tensor data.
_ROUTES = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {9: "raw_data"},
}
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class WireError(Exception):
    """The bytes are not a protobuf message."""


def cut_weights(file: StoredFile) -> tuple[bytes, dict[bytes, Span]]:
    """The model with a ticket in place of each large `raw_data`, and the bytes that each ticket stands for.

    Tickets are random, so that no file can hold one by design.
    """
    cutter = _Cutter(file)
    pieces = cutter.message("model", 0, file.size, -1)
    check_parsed_size(sum(map(len, pieces)))
    return b"".join(file.read(x.start, len(x)) if isinstance(x, range) else x for x in pieces), cutter.spans


class _Cutter:
    def __init__(self, file: StoredFile) -> None:
        self.file = file
        self.window, self.window_start = b"", 0  # The bytes that are being looked at.
        self.spans: dict[bytes, Span] = {}
        self.nodes = 0

    def message(self, kind: str, start: int, end: int, nesting: int) -> list[bytes | range]:
        """New bytes, and ranges of the file that are kept."""
        if kind == "raw_data":
            ticket = os.urandom(TICKET_BYTES)
            self.spans[ticket] = Span(self.file, start, end - start)
            return [ticket]
        nesting += kind == "graph"
        limits.check_nesting(nesting)
        routes = _ROUTES[kind]
        pieces: list[bytes | range] = []
        copied = position = start
        while position < end:
            tag, after_tag = self.varint(position, end)
            body, position = self.extent(tag, after_tag, end)
            inner = routes.get(tag >> 3) if tag & 7 == _DELIMITED else None
            if inner == "node":
                self.nodes += 1
                limits.check_node_count(self.nodes)
            if inner and position - body >= _WORTH_CUTTING:
                shorter = self.message(inner, body, position, nesting)
                pieces += [range(copied, after_tag), _encode_varint(sum(map(len, shorter))), *shorter]
                copied = position
        return [*pieces, range(copied, end)]

    def extent(self, tag: int, position: int, end: int) -> tuple[int, int]:
        """Where the value of a field begins and ends."""
        wire_type = tag & 7
        if tag < 8 or (wire_type not in (_VARINT, _DELIMITED) and wire_type not in _FIXED_BYTES):
            raise WireError(f"no protobuf field begins before byte {position:,}")
        if wire_type == _VARINT:
            return position, self.varint(position, end)[1]
        if wire_type == _DELIMITED:
            length, position = self.varint(position, end)
        else:
            length = _FIXED_BYTES[wire_type]
        if position + length > end:
            raise WireError(f"a field at byte {position:,} needs {length:,} bytes, but {end - position:,} remain")
        return position, position + length

    def varint(self, position: int, end: int) -> tuple[int, int]:
        if position + _LONGEST_VARINT > self.window_start + len(self.window):  # Positions only grow.
            self.window, self.window_start = bytes(self.file.read(position, _WINDOW_BYTES)), position
        value = shift = 0
        while position < end and shift < 7 * _LONGEST_VARINT:
            byte = self.window[position - self.window_start]
            position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value, position
            shift += 7
        raise WireError(f"a number is cut short at byte {position:,}")


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
