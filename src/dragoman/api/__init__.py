"""The functions that `dragoman` exports, one for each command. Each checks its arguments and calls a workflow."""
