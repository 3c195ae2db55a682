"""Translation memories: stored pairs, with exact and near matches."""
