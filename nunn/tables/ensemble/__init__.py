"""The portfolio of candidates, bagging, ensemble selection and distillation."""
