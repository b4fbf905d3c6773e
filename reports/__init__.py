"""Evidence in, HTML out. Nothing here simulates or decides."""
