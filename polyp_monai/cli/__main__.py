"""`python -m polyp_monai.cli`, the form that `torchrun -m` takes."""

from polyp_monai.cli.main import main

raise SystemExit(main())
