"""Where fits run: worker processes, GPUs and Ray."""
