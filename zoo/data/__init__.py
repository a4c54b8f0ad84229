"""Named datasets and file readers. `zoo.load_dataset` is the way in."""
