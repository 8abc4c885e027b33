"""Tables, named data sets, column roles, splits and the simulated portfolio."""
