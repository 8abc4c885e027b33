"""Reading and writing files, and the named data sets."""
