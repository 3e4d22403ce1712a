from pytest_ablate.cli import main

raise SystemExit(main())
