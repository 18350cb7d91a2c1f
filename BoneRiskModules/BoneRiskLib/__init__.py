"""All that knows Slicer: nodes, forms, jobs and packages. It imports only what Slicer bundles."""
