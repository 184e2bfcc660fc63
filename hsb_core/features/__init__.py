"""What is measured in an image. Nothing here sees a label."""
