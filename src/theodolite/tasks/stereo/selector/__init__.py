"""The default network, which refines the matcher's disparity map."""
