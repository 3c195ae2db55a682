"""The tuned CPU path: stand-ins for a network's layers, which record native operations on a tape."""
