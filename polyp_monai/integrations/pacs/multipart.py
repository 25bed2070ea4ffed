"""Saving the one part of a WADO-RS answer as it arrives. dicomweb-client would hold a whole video in memory."""

import io
from collections.abc import Iterator
from email.message import Message
from typing import IO

from polyp_monai.integrations.pacs.connection import BrokenAnswerError, RefusedError

_LONGEST_FRAMING = 1 << 16


def save_part(content_type: str, chunks: Iterator[bytes], file: IO[bytes]) -> None:
    """Write the part into `file`, which is empty and open for reading too."""
    header = Message()
    header["Content-Type"] = content_type
    if header.get_content_type() == "application/dicom":
        file.writelines(chunks)
        return
    if not (boundary := header.get_boundary()):
        raise RefusedError("The PACS answered with something other than DICOM.")
    delimiter = f"--{boundary}".encode()
    file.write(_after_headers(chunks, delimiter))
    file.writelines(chunks)
    tail = file.seek(max(file.tell() - _LONGEST_FRAMING, 0), io.SEEK_SET)
    end = file.read().rfind(b"\r\n" + delimiter + b"--")
    if end < 0:
        raise BrokenAnswerError
    file.truncate(tail + end)


def _after_headers(chunks: Iterator[bytes], delimiter: bytes) -> bytes:
    """Read past the first delimiter and the part's headers, and return what else was read."""
    start = b""
    for chunk in chunks:
        start += chunk
        _, blank_line, body = start.partition(delimiter)[2].partition(b"\r\n\r\n")
        if blank_line:
            return body
        if len(start) > _LONGEST_FRAMING:
            break
    raise BrokenAnswerError
