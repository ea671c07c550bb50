"""Prints how evenly ranks share each kernel's work: python read_report.py DIR. Needs pandas."""

import sys

import mpiprof

with mpiprof.open(sys.argv[1]) as profile:
    for finding in profile.findings:
        print(f"{finding.severity}: {finding.message}")
    kernels = profile.table("kernels").to_pandas()

seconds = kernels.groupby("label")["total_ns"].agg(["min", "mean", "max"]) / 1e9
print(seconds.sort_values("mean", ascending=False))
