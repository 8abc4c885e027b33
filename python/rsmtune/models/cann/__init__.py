"""The combined actuarial neural network: a network that corrects a GLM or the baseline."""
