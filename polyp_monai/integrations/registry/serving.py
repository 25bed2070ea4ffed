"""What MLflow's model server takes in, and what it says when it refuses."""

import base64
import binascii
from functools import wraps
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from mlflow.pyfunc import scoring_server

_FORMS = (
    'Send image files in base64, as {"inputs": [IMAGE, ...]}, {"instances": [IMAGE, ...]} '
    'or {"dataframe_records": [{"image": IMAGE}, ...]}.'
)


class ImageError(MlflowException):
    """One image cannot be used. The server rewrites an error's `message`, so `cause` keeps the sentence."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, BAD_REQUEST)
        self.cause = cause


def file_content(cell: Any) -> bytes:
    """The image file in a cell. The server decodes base64 in a data frame, but not in `inputs` or `instances`.

    No image file is valid base64, so the two cannot be confused.
    """
    content = cell.encode() if isinstance(cell, str) else cell
    if not isinstance(content, bytes):
        raise ImageError(f"An image is missing. {_FORMS}")
    try:
        return base64.b64decode(content.translate(None, b"\r\n"), validate=True)
    except binascii.Error:
        return content


def keep_requests_out_of_errors() -> None:
    """The server quotes the request in its errors, and callers log those. It has no setting against that."""
    answer = scoring_server.invocations
    if hasattr(answer, "quotes_nothing"):
        return

    @wraps(answer)
    def invocations(*arguments: Any, **keywords: Any) -> Any:
        try:
            return answer(*arguments, **keywords)
        except ImageError as error:
            raise MlflowException(error.cause, BAD_REQUEST) from None
        except MlflowException:
            raise MlflowException(f"The request was not understood. {_FORMS}", BAD_REQUEST) from None

    invocations.quotes_nothing = True  # type: ignore[attr-defined]
    scoring_server.invocations = invocations
