"""The entry point by the App SDK's conventions, for `python -m` and for the packager."""

import sys

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.integrations.deploy.application import PolypApplication


def main() -> int:
    application = PolypApplication()
    try:
        application.run()
    except PolypError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    for message in application.writer.errors:
        print(f"error: {message}", file=sys.stderr)
    return int(bool(application.writer.errors))


if __name__ == "__main__":
    sys.exit(main())
