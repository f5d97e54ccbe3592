"""The `maskwright` command. Each subcommand's module has `add_parser(subparsers)`, which sets `run`."""
