"""The ff_ros command, a file per subcommand."""
