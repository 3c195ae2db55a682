"""The phrase-based translator as a whole: its folder, its training and tuning, and the way to and from Moses."""
