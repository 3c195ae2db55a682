"""The features that a hybrid adds to the phrase decoder: how each is trained, stored and loaded."""
