"""Hardware counters: which metrics each set has on each chip, and what CUPTI knows of them."""
