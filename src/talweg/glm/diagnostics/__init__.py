"""What can be said of a problem or of its optimum: conditioning, standard errors and timed comparisons."""
