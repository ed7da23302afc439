"""The studies that make the tables in ppcnb/results. Each file is one study: see CONTRIBUTING.md."""
