"""Parquet with a checksum of the whole file in its footer.

Parquet's own checksums cover pages only. A flipped bit in the footer's statistics or in a page's
header could drop or change rows without any error.
"""

import hashlib

import pyarrow as pa
import pyarrow.parquet as pq

_PREFIX = b"sha256-of-this-file:"
_BLANK = b"0" * 64
# Writing and reading take memory for a whole group, besides the table.
_ROWS_IN_A_GROUP = 2**17


def with_checksum(table: pa.Table, **notes: str) -> bytes:
    """`notes` go into the footer too."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd") as writer:
        writer.write_table(table, row_group_size=_ROWS_IN_A_GROUP)
        writer.add_key_value_metadata({**notes, "robustness": _PREFIX + _BLANK})
    content = bytearray(sink.getvalue())
    at = content.rindex(_PREFIX) + len(_PREFIX)
    content[at : at + len(_BLANK)] = hashlib.sha256(content).hexdigest().encode()
    return bytes(content)


def has_checksum(content: bytes) -> bool:
    """False for a file that has no checksum. Raises ValueError if it has a wrong one."""
    if (at := content.rfind(_PREFIX)) < 0:
        return False
    first = at + len(_PREFIX)
    last = first + len(_BLANK)
    found = hashlib.sha256(memoryview(content)[:first])
    found.update(_BLANK + content[last:])
    if found.hexdigest().encode() != content[first:last]:
        raise ValueError("its checksum is wrong")
    return True
