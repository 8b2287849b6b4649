"""What is known of a body: its bones, the box around it, and how its keypoints move together."""
