"""Design of experiments: factors, designs and response surfaces. Knows nothing of models."""
