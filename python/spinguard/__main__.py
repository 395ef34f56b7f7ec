"""`python -m spinguard`."""

from spinguard.cli import main

raise SystemExit(main())
