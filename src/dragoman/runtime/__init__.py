"""What a command runs with: threads and devices, process groups, overridden settings, and resumable stages."""
