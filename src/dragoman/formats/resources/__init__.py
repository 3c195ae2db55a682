"""The resource files of programs, read as outlines of their text so that an edit leaves all else as it was."""
