"""Training one network: the loop over epochs, its schedules and its history."""
