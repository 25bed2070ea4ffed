"""Keeping a DICOM file's values out of logs and messages.

The DICOM libraries quote any value that they find odd, such as a name or a birth date, in warnings, log records and
exceptions. Importing this module silences the first two. That is done once for the process, because a filter that
is set and taken back is not safe among threads.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from polyp_monai.errors import MediaError, PolypError

_LIBRARIES = ("pydicom", "highdicom", "dicomweb_client")

# A warning may be laid at the door of the library's caller.
warnings.filterwarnings("ignore", module=rf"({'|'.join(_LIBRARIES)})\b|polyp_monai\.(media\.dicom|integrations\.pacs)")
for _name in _LIBRARIES:
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


@contextmanager
def discreet(failure: str) -> Iterator[None]:
    """Turn what a DICOM library raises into a `MediaError` that says `failure` and quotes nothing."""
    try:
        yield
    except PolypError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # the system's own, such as a full disk
            raise
        raise MediaError(f"{failure} ({type(error).__name__})") from None
