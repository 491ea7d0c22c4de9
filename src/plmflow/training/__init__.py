"""The DeepSpeed engine, the schedule, and runs that resume exactly."""
