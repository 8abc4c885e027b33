"""Boosted trees and random forests."""
