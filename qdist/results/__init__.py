"""What commands return: arrays by name that can be printed, tabulated, plotted and written."""
