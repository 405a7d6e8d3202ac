"""The commands, and the functions behind them."""
