"""Motion capture: from the videos of one or several cameras to tables, TRC, BVH and a report."""
