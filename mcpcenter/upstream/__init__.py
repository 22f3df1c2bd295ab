"""Connections to servers, and the processes behind them."""
