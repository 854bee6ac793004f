from streamhmm.cli.main import main

raise SystemExit(main())
