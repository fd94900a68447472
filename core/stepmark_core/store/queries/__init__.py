"""Every read. Any layer may call these."""
