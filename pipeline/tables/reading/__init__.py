"""Files and frames in, parsed columns out."""
