"""What all model folders share: the names of their files, the manifest, and the lock."""
