"""Frequent itemsets, rules and time windows."""
