"""What runs on the cluster's login node."""
