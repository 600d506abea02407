"""Decodes requests. Two bytes can parse into hundreds, so fields are counted first."""

from itertools import pairwise

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from shunlu._native import WireField
from shunlu.errors import InvalidInput
from shunlu.limits import MAX_BATCH

# This is far above any list's own limit, so that one oversized item does not fail its batch.
MAX_ENTRIES = 10 * MAX_BATCH
# This limits one field over all items, such as 64 served places for each trip of a batch.
MAX_MESSAGES = 64 * MAX_BATCH
# The parser keeps the GIL, for about a millisecond on a chunk of this size.
_CHUNK_BYTES = 100_000

_Field = FieldDescriptor
_PACKED_BYTES = {
    **dict.fromkeys((_Field.TYPE_STRING, _Field.TYPE_BYTES, _Field.TYPE_MESSAGE), 0),
    **dict.fromkeys((_Field.TYPE_FLOAT, _Field.TYPE_FIXED32, _Field.TYPE_SFIXED32), 4),
    **dict.fromkeys((_Field.TYPE_DOUBLE, _Field.TYPE_FIXED64, _Field.TYPE_SFIXED64), 8),
}


class Decoder:
    def __init__(self, descriptor: Descriptor) -> None:
        self._type = GetMessageClass(descriptor)
        self._name = descriptor.name
        self._layout = WireField(
            name=descriptor.name,
            number=0,
            is_repeated=False,
            is_message=True,
            packed_bytes=0,
            fields=_fields(descriptor, ()),
        )

    def decode(self, raw: bytes) -> Message:
        try:
            if len(raw) <= _CHUNK_BYTES:
                return self._type.FromString(raw)
            request = self._type()
            for start, end in pairwise([0, *self._chunk_ends(raw)]):
                request.MergeFromString(raw[start:end])
            return request
        except DecodeError as error:
            raise InvalidInput("BAD_MESSAGE", f"this is no {self._name}.") from error

    def _chunk_ends(self, raw: bytes) -> list[int]:
        count = self._layout.count(
            raw, max_entries=MAX_ENTRIES, max_messages=MAX_MESSAGES, piece_bytes=_CHUNK_BYTES
        )
        if count.is_malformed:
            raise DecodeError
        if field := count.too_many_entries:
            message = f"has over {MAX_ENTRIES:,} entries, far more than its limit."
            raise InvalidInput("TOO_LARGE", message, field)
        if field := count.too_many_messages:
            message = f"has over {MAX_MESSAGES:,} entries in all. Send smaller batches."
            raise InvalidInput("TOO_LARGE", message, field)
        return count.piece_ends


def _fields(message: Descriptor | None, ancestors: tuple[Descriptor, ...]) -> list[WireField]:
    """Describes a message's fields. A recursive message, such as a Struct, is not looked into."""
    if message is None or message in ancestors:
        return []
    return [
        WireField(
            name=field.name,
            number=field.number,
            is_repeated=field.is_repeated,
            is_message=field.message_type is not None,
            packed_bytes=_PACKED_BYTES.get(field.type, 1),
            fields=_fields(field.message_type, (*ancestors, message)),
        )
        for field in message.fields
    ]
