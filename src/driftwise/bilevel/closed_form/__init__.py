"""Problems whose derivatives are known, in NumPy. Their hyperparameters are natural logarithms."""
