"""Families, and the GLM, CANN, boosted trees and scikit-learn behind one protocol."""
