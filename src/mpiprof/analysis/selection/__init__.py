"""Which kernel launches the filters select, with the meanings that Nsight Compute gives them."""
