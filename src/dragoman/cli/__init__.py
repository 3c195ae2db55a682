"""The command line: parse, call, print. Commands import what they need when run, so help is instant."""
