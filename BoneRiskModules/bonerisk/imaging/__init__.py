"""Work on voxel arrays that knows nothing of bones: filters, distances, components and morphology."""
