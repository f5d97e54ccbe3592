"""`python -m maskwright`."""

from maskwright.cli.main import main

raise SystemExit(main())
