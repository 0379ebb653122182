"""The `cxwire` command. Each subcommand has its options, its query and its document here."""
