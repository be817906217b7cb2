"""The built-in workloads. They use only what a third party's workload can."""
