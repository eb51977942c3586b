"""The pilot's web page, which steers a running relay."""
