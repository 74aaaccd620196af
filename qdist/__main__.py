from qdist.cli import main

raise SystemExit(main())
