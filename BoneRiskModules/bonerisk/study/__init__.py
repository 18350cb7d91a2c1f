"""Running an analysis over one scan or a cohort, into an output folder that can be resumed."""
