"""Tests, power and sampling policies. Everything here is pure."""
