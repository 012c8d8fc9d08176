"""Images: IDX files, augmentation, handwriting, and their model and config."""
