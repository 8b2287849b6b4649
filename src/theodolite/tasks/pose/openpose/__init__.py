"""OpenPose (Cao, Simon, Wei and Sheikh, 2017), as published."""
