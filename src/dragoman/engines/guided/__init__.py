"""The guided engine: a network whose search is guided by the phrases and the memory of the same corpus."""
