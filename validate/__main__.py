from esseen.command.main import main

raise SystemExit(main())
