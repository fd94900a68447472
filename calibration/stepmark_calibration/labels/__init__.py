"""Label files, and the reference that labels give each item."""
