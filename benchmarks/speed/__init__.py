"""Every feature's time and memory, beside the fastest peer or the machine's own rate."""
