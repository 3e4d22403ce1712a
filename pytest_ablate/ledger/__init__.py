"""Incumbents, receipts and frozen plans: the folder that users commit."""
